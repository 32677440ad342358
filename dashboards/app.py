"""The script that Streamlit runs, with the store's folder as its argument."""

import importlib
import sys

if __name__ == "__main__":
    # A script has no package, and this folder is installed under another name.
    importlib.import_module("kaizen_dashboards.frame").show(sys.argv[1])
