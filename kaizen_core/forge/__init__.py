"""Pull requests on GitHub, GitHub Enterprise and Gitea. Nothing here merges, or changes the user's checkout."""

from .diagnose import diagnose
from .publish import Published, publish

__all__ = ["Published", "diagnose", "publish"]
