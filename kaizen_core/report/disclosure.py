"""What a pull request or a comment may say of the cases, since more people can read it than can read the suite."""

from collections.abc import Iterable

from ..records.base import replace
from ..records.report import Block, Code, Grid
from ..redact import redact

MARK = "[withheld]"
_SHORTEST = 12
"""Shorter text, such as `yes`, would blank the report's own words."""


class Disclosure:
    """Unless `quotes_cases` is set, leave out every part that shows an input, an answer or a model's account of them.

    Kaizen's own sentences may quote an error too. `text` and `block` take each of `withheld` out of those.
    """

    def __init__(self, *, quotes_cases: bool, withheld: Iterable[str] = ()) -> None:
        self.quotes_cases = quotes_cases
        texts = {" ".join(redact(text).split()) for text in withheld}
        self._withheld = sorted((text for text in texts if len(text) >= _SHORTEST), key=len, reverse=True)

    def text(self, text: str) -> str:
        """Replace each withheld text, whether it is quoted whole or cut short with an ellipsis."""
        text = redact(text)
        for whole in self._withheld:
            opening = whole[:_SHORTEST]
            at = text.find(opening)
            while at >= 0:
                quoted = whole if text.startswith(whole, at) else text[at:].partition("…")[0]
                if whole.startswith(quoted):
                    text = f"{text[:at]}{MARK}{text[at + len(quoted) :]}"
                at = text.find(opening, at + 1)
        return text

    def is_broken_by(self, diff: str) -> bool:
        """Whether the patch adds a withheld text that the lines which it replaces did not have."""

        def quotations(sign: str) -> int:
            text = " ".join(word for line in diff.split("\n") if line.startswith(sign) for word in line[1:].split())
            return sum(whole in text for whole in self._withheld)

        return quotations("+") > quotations("-")

    def block(self, block: Block) -> Block:
        if isinstance(block, Grid):
            return replace(block, rows=[[self.text(cell) for cell in row] for row in block.rows])
        text = block.text if isinstance(block, Code) else " ".join(block.text.split())
        return replace(block, text=self.text(text))


FULL = Disclosure(quotes_cases=True)
