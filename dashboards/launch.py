"""The command line that serves the dashboard. It imports no Streamlit."""

import sys
from pathlib import Path

_OPTIONS = (
    "--server.address=127.0.0.1",
    # A page elsewhere could otherwise point its own name at the loopback address, and read or approve.
    "--server.allowedHosts=127.0.0.1",
    "--server.allowedHosts=localhost",
    "--server.headless=true",
    "--server.fileWatcherType=none",
    "--browser.gatherUsageStats=false",
    "--runner.magicEnabled=false",
    "--client.toolbarMode=viewer",
    "--client.showErrorLinks=false",
    "--client.showErrorDetails=type",  # A message may quote an agent, and is rendered as Markdown.
    # Streamlit's own CSV button is not ours to keep free of formulas.
    "--client.disableDataExport=true",
    "--theme.light.primaryColor=#3565d6",
    "--theme.dark.primaryColor=#5b8af5",
)


def command(config: Path, port: int) -> list[str]:
    """`config` is the suite file. If it is not there, the store beside it is shown without it."""
    app = str(Path(__file__).with_name("app.py"))
    streamlit = [sys.executable, "-P", "-m", "streamlit", "run", app, f"--server.port={port}"]
    return [*streamlit, *_OPTIONS, "--", str(config.absolute())]
