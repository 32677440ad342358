"""pydantic-evals, with 64 threads for a blocking agent, and its report saved as JSON."""

import asyncio
from pathlib import Path

import anyio.to_thread
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected, LLMJudge
from pydantic_evals.reporting import EvaluationReportAdapter
from workload import AT_ONCE, CRITERION, MODEL, answer, read_cases, slow_answer


async def quick_answer(question: str) -> str:
    """As a coroutine, the trivial agent is spared a thread."""
    return answer(question)


async def main() -> None:
    rows, judged = read_cases()
    cases = [Case(name=row["id"], inputs=row["input"], expected_output=row["expect"].get("equals")) for row in rows]
    evaluators = [EqualsExpected()]
    if judged:
        from pydantic_ai.models import infer_model

        model = infer_model(f"anthropic:{MODEL}")
        evaluators = [LLMJudge(rubric=CRITERION, model=model, include_input=True)]
    anyio.to_thread.current_default_thread_limiter().total_tokens = AT_ONCE
    dataset = Dataset(name="bench", cases=cases, evaluators=evaluators)
    report = await dataset.evaluate(slow_answer if judged else quick_answer, max_concurrency=AT_ONCE, progress=False)
    Path("report.json").write_bytes(EvaluationReportAdapter.dump_json(report))
    print(sum(sum(each.value for each in case.assertions.values()) == len(evaluators) for case in report.cases))


asyncio.run(main())
