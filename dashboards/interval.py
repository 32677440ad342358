"""A change with its interval, drawn against zero and the margin."""

from .markup import Html, tag


def interval(
    estimate: float, low: float, high: float, tone: str, *, margin: float | None = None, score: bool = False
) -> Html:
    """Values are from -1 to 1. They are written in points, or for a `score` as they are."""
    reach = 1.25 * max(abs(low), abs(high), 1.2 * (margin or 0), 0.01)

    def at(value: float) -> float:
        return 50 + 50 * value / reach

    def written(value: float) -> str:
        return f"{value:+z.3f}" if score else f"{100 * value:+z.1f}"

    def span(css: str, start: float, end: float, *children: object) -> Html:
        return tag("div", *children, css=css, style=f"left: {at(start):.2f}%; width: {at(end) - at(start):.2f}%")

    ends = (tag("span", written(low)), tag("span", written(high))) if low < high else ()
    loss = margin and f"a loss of {margin if score else 100 * margin:g} or more"
    return tag(
        "div",
        span("loss", -reach, -margin) if margin else None,
        span("zero", 0, 0),
        span("range", low, high, *ends),
        span("estimate", estimate, estimate, tag("strong", written(estimate))),
        tag("div", tag("span", loss or "worse"), tag("span", "0"), tag("span", "better"), css="axis quiet"),
        css=f"interval {tone}",
        role="img",
        aria_label=f"{written(estimate)}, interval {written(low)} to {written(high)}",
    )
