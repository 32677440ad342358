"""Inspect, with JSON logs, no display and no live log."""

from typing import Any

import anyio
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match, model_graded_qa
from inspect_ai.solver import solver
from workload import AT_ONCE, CRITERION, MODEL, answer, read_cases, slow_answer

rows, judged = read_cases()


def agent() -> Any:
    async def solve(state: Any, generate: Any) -> Any:
        anyio.to_thread.current_default_thread_limiter().total_tokens = AT_ONCE
        text = await anyio.to_thread.run_sync(slow_answer, state.input_text) if judged else answer(state.input_text)
        state.output = ModelOutput.from_content("agent", text)
        return state

    return solve


samples = [Sample(row["input"], target=row["expect"].get("equals", ""), id=row["id"]) for row in rows]
template = f"{{question}}\n{{answer}}\n{CRITERION}\n{{instructions}}"
scorer = model_graded_qa(template, model=f"anthropic/{MODEL}") if judged else match("exact")
(log,) = eval(
    Task(samples, solver=solver(agent)(), scorer=scorer),
    model=None,
    display="none",
    log_format="json",
    log_realtime=False,
    log_buffer=len(rows),
    max_samples=AT_ONCE,
    max_connections=AT_ONCE,
)
print(sum(bool(each.scores) and all(score.value == "C" for score in each.scores.values()) for each in log.samples))
