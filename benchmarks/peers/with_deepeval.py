"""deepeval, with one reused client, no cache and no display. It does not run agents, so a thread pool does."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import ExactMatchMetric, GEval
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase, SingleTurnParams
from workload import AT_ONCE, CRITERION, MODEL, answer, read_cases, slow_answer


class Judge(DeepEvalBaseLLM):
    def load_model(self) -> Any:
        import anthropic

        return anthropic.AsyncAnthropic()

    def generate(self, prompt: str) -> str:
        raise RuntimeError("The benchmark judges asynchronously.")

    async def a_generate(self, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        return str((await self.model.messages.create(model=MODEL, max_tokens=1024, messages=messages)).content[0].text)

    def get_model_name(self) -> str:
        return MODEL


rows, judged = read_cases()
questions = [row["input"] for row in rows]
outputs = ThreadPoolExecutor(AT_ONCE).map(slow_answer, questions) if judged else map(answer, questions)
cases = [
    LLMTestCase(input=row["input"], actual_output=output, expected_output=row["expect"].get("equals"))
    for row, output in zip(rows, outputs, strict=True)
]
metrics = [ExactMatchMetric()]
if judged:
    judge, seen = Judge(), [SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT]
    # With the steps given, GEval spends no request on writing them.
    metrics = [GEval("judge", seen, evaluation_steps=[CRITERION], model=judge)]
result = evaluate(
    cases,
    metrics,
    async_config=AsyncConfig(run_async=judged, max_concurrent=AT_ONCE),
    display_config=DisplayConfig(
        show_indicator=False, print_results=False, results_folder="out", inspect_after_run=False
    ),
    cache_config=CacheConfig(write_cache=False),
)
print(sum(each.success for each in result.test_results))
