"""Finds the images in an answer or an input, so that no check or model reads their base64 as text."""

import re
from typing import Any

from .base import digest

# Providers and frameworks wrap an image in many ways, but its base64 always opens with the format's signature.
_SIGNATURES = {"png": "iVBORw0KGg", "jpeg": "[/_]9j[/_]", "gif": "R0lGOD[dl]h", "webp": r"UklGR[\w+/-]{6}XRUJQ"}
_OPENINGS = ("iVBORw0KGg", "/9j/", "_9j_", "R0lGOD", "UklGR")
_KINDS = "|".join(f"(?P<{kind}>{signature})" for kind, signature in _SIGNATURES.items())
_IMAGE = re.compile(
    rf"(?:data:[\w/.+-]*;base64,|(?<![\w+/-]))(?=(?:{_KINDS})[\w+/-]{{30}})"
    r"(?P<data>(?:[\w+/]{76}\r?\n)*[\w+/-]*={0,2})",
    re.ASCII,
)
_STANDARD_BASE64 = str.maketrans("-_", "+/", "\r\n")
_DIGITS_TO_LETTERS = str.maketrans("0123456789", "ghjkmnpqrs")


def image_label(url: str) -> str:
    """What stands for an image in text, such as `[image/png kqbdfa]`. It has no digit for a check to match."""
    return f"[{url[len('data:') : url.index(';')]} {digest(url)[:6].translate(_DIGITS_TO_LETTERS)}]"


def without_images(value: Any, images: list[str]) -> Any:
    """Return JSON data with a label in place of each image, and add the new ones to `images` as data URLs."""

    def take(found: re.Match[str]) -> str:
        kind = next(kind for kind in _SIGNATURES if found[kind])
        data = found["data"].translate(_STANDARD_BASE64)
        url = f"data:image/{kind};base64,{data}{'=' * (-len(data) % 4)}"
        if url not in images:
            images.append(url)
        return image_label(url)

    if isinstance(value, str):
        return _IMAGE.sub(take, value) if len(value) > 40 and any(part in value for part in _OPENINGS) else value
    if isinstance(value, list):
        return [without_images(item, images) for item in value]
    if isinstance(value, dict):
        return {key: without_images(item, images) for key, item in value.items()}
    return value
