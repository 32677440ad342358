"""Writes cases as YAML that people can edit, and that reads back as the same values."""

from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """Text of several lines as a block, unless the blank lines that follow it in the file would join it."""
        if any(mark in value for mark in "\n\x85\u2028\u2029"):
            style = "|" if value.strip() and value.replace("\n", "").isprintable() and value[-2:] != "\n\n" else '"'
        return super().represent_scalar(tag, value, style)


def write_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
