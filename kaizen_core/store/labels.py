"""People's labels, in `labels/`. Each is one file that is never changed or deleted, with a name unique to it."""

import os
import secrets
from pathlib import Path

import msgspec

from ..records.base import replace
from ..records.errors import KaizenError
from ..records.label import Label
from .layout import Layout

FOLDER = "labels"


def add_label(store: Path, label: Label) -> Label:
    """Store a label in place of any earlier one of its answer and criterion."""
    layout, folder = Layout(store), store / FOLDER
    with layout.lock("_labels"), layout.translating_errors():
        earlier = [each.revision for each in _read(folder, label.answer_hash) if _key(each) == _key(label)]
        label = replace(label, revision=max(earlier, default=-1) + 1)
        _write(folder / f"{label.answer_hash}-{secrets.token_hex(8)}.json", msgspec.json.encode(label))
    return label


def latest_labels(store: Path, config: str | None, answer_hash: str = "*") -> list[Label]:
    """The label that stands for each answer and criterion, oldest first. With no `config`, those of every suite."""
    with Layout(store).translating_errors():
        labels = sorted(_read(store / FOLDER, answer_hash), key=lambda label: (label.revision, label.labelled_at))
    latest = {_key(label): label for label in labels if config in (None, label.config)}
    return sorted((label for label in latest.values() if label.passed is not None), key=lambda label: label.labelled_at)


def label_files(store: Path) -> dict[str, Path]:
    return {path.stem: path for path in (store / FOLDER).glob("*.json")}


def config_of(path: Path) -> str:
    return _decode(path).config


def copy_label(store: Path, stem: str, source: Path) -> None:
    """Store a label that another machine made, under the name that it has there."""
    _decode(source)
    with Layout(store).lock("_labels"):
        _write(store / FOLDER / f"{stem}.json", source.read_bytes())


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".tmp")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _key(label: Label) -> tuple[str, str, str]:
    return label.config, label.answer_hash, label.criterion


def _read(folder: Path, answer_hash: str) -> list[Label]:
    return [_decode(path) for path in sorted(folder.glob(f"{answer_hash}-*.json"))]


def _decode(path: Path) -> Label:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Label)
    except msgspec.DecodeError as problem:
        raise KaizenError(f"The label in {path} cannot be read: {problem}. Repair it, or move it away.") from None
