"""Git. Nothing here changes the user's branch, index, stash or files."""
