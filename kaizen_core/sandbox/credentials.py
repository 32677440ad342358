"""What is hidden from an arm: forge tokens always, and the home folder's credentials from a fixer's code."""

import re
from collections.abc import Collection
from pathlib import Path

HOME_CREDENTIALS = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token"),
    *(".aws", ".azure", ".kube", ".docker/config.json", ".prefect", ".terraform.d/credentials.tfrc.json"),
    *(".config/gh", ".config/hub", ".config/glab-cli", ".config/tea", ".config/gcloud", ".config/git/credentials"),
    *(".config/github-copilot", ".copilot", ".claude", ".claude.json", ".codex", ".gemini"),
    *(".cargo/credentials.toml", ".cache/huggingface/token", ".local/share/keyrings", ".password-store"),
    *(".bash_history", ".zsh_history", ".config/dask"),
)

# A header that CI leaves in git's configuration, and a password or token in a remote's address.
_GIT_CREDENTIAL = re.compile(rb"(?im)^\s*extraheader\s*=.*$|(?<=://)(?<!ssh://)[^/@\s]+@")


def without_values(file: Path, values: Collection[str]) -> bytes | None:
    """An environment file with these values blanked, or None if it has none of them."""
    original = text = file.read_bytes()
    for value in values:
        text = text.replace(value.encode(errors="surrogateescape"), b"")
    return None if text == original else text


def git_config_without_credentials(file: Path) -> bytes | None:
    text, found = _GIT_CREDENTIAL.subn(b"", file.read_bytes())
    return text if found else None
