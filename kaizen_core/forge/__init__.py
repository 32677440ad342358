"""Pull requests on GitHub, GitHub Enterprise and Gitea. Nothing here merges, or changes the user's checkout."""

from .comment import Commented, upsert_comment
from .diagnose import diagnose
from .publish import Published, is_private, publish
from .under_test import PullRequestUnderTest, find_pull_request

__all__ = [
    "Commented",
    "Published",
    "PullRequestUnderTest",
    "diagnose",
    "find_pull_request",
    "is_private",
    "publish",
    "upsert_comment",
]
