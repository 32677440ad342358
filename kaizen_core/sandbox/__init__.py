"""An arm's files: the checkout with some files changed, where nothing that a trial writes can reach the user's.

files        the changes that make the checkout into an arm
overlay      the arm at the checkout's own path, copy-on-write, with a layer for each trial. Linux only
copy, home   the arm as a private copy, elsewhere
credentials  what is hidden from an arm
without      runs a program that cannot read some files
"""
