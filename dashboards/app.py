"""The script that Streamlit runs, with the suite file as its argument."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    # A script has no package, and this folder is installed under another name.
    importlib.import_module("kaizen_dashboards.frame").show(Path(sys.argv[1]))
