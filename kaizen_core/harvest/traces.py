"""Finds the user's requests among the spans of one trace."""

from collections.abc import Iterable
from typing import NamedTuple

from .conversation import Conversation, last_request
from .spans import Span


class _Ancestors(NamedTuple):
    agent: str | None = None
    """The id of the outermost agent span around a span."""
    is_in_tool: bool = False


def conversations_in(parts: Iterable[Span]) -> list[Conversation]:
    """One for each outermost agent span, and one for each question among the model calls outside any.

    `parts` are in the order of their times.
    """
    spans = _joined(parts)
    ancestors = _ancestors(spans)
    groups: dict[str | None, list[Span]] = {}
    for span in spans.values():
        groups.setdefault(ancestors[span.id].agent, []).append(span)
    # A failure outside any agent span may be of any request in the trace.
    shared_failure = _failure(groups.get(None, []))
    found = []
    for agent, members in groups.items():
        calls = [span for span in members if span.kind == "model" and not ancestors[span.id].is_in_tool]
        for conversation in _from_agent_span(spans[agent], calls) if agent else _from_model_calls(calls):
            conversation.failure = _failure(members) or shared_failure
            found.append(conversation)
    return found


def _joined(parts: Iterable[Span]) -> dict[str, Span]:
    """Each span by its id, with the messages of its log records."""
    spans: dict[str, Span] = {}
    for part in parts:
        span = spans.setdefault(part.id, part)
        if span is not part:
            span.parent, span.failure = span.parent or part.parent, span.failure or part.failure
            span.kind = part.kind if span.kind == "other" else span.kind
            # With content both on the span and in an event, each has it all.
            span.given += part.given if part.given != span.given else []
            span.replies = span.replies or part.replies
            span.has_media |= part.has_media
    return spans


def _ancestors(spans: dict[str, Span]) -> dict[str, _Ancestors]:
    ancestors: dict[str, _Ancestors] = {}
    for start in spans:
        path, at = [], start
        while at in spans and at not in ancestors:
            ancestors[at] = _Ancestors()  # So that parents which form a cycle end the walk.
            path.append(spans[at])
            at = spans[at].parent
        above = ancestors.get(at, _Ancestors())
        for span in reversed(path):
            is_outermost = span.kind == "agent" and not above.agent and not above.is_in_tool
            above = _Ancestors(span.id if is_outermost else above.agent, above.is_in_tool or span.kind == "tool")
            ancestors[span.id] = above
    return ancestors


def _from_agent_span(agent: Span, calls: list[Span]) -> list[Conversation]:
    """The agent span's own input is the question, since what a model is sent may be a template around it."""
    own = _request_in(agent)
    sent = (each for each in map(_request_in, calls) if each)
    # The model may have been sent a history that the agent keeps for itself.
    found = next((each for each in sent if not own or each.turns[0].question == own.turns[0].question), own)
    found = found or last_request(agent.transcript, f"trace {agent.trace}")
    if not found:
        return []
    [turn] = found.turns
    for call in calls:
        turn.add(call.replies)
    if agent.replies and not calls:
        turn.add(agent.replies)
    elif agent.replies:
        turn.answer = agent.replies[-1].content or turn.answer
    return [found]


def _from_model_calls(calls: list[Span]) -> list[Conversation]:
    """Each call of a tool loop repeats the question, or has only the tools' results."""
    found: dict[tuple[str, int], Conversation] = {}
    current = None
    for call in calls:
        if new := _request_in(call):
            current = found.setdefault((new.turns[0].question, len(new.history)), new)
        if current:
            current.turns[0].add(call.replies)
    return list(found.values())


def _request_in(span: Span) -> Conversation | None:
    if found := last_request(span.given, f"trace {span.trace}"):
        found.has_media = span.has_media
    return found


def _failure(spans: list[Span]) -> str | None:
    """That of the span that began last, which is nearest to the cause."""
    return next((span.failure for span in reversed(spans) if span.failure), None)
