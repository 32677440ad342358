"""One prompt of a promptfoo config, on one of its providers. A case's input is a test's variables."""

import json
import re
import time
from typing import Any

from ..promptfoo import scripts
from ..promptfoo.environment import check_environment, default_settings
from ..promptfoo.prompts import PREFIX, SUFFIX, fill, read_prompts, variables_of
from ..promptfoo.providers import check_settings, provider_of
from ..promptfoo.templates import render_all
from ..promptfoo.values import is_script, output_text, stringify
from ..records.agent import Agent
from ..records.base import replace
from ..records.protocols import Workspace
from ..records.suite import Case
from ..records.trial import Trace
from .promptfoo_call import Call, NoAnswer
from .promptfoo_http import ask_endpoint, ask_ollama
from .promptfoo_models import HostedModel
from .python import PythonAgent

_TEMPLATED_SETTINGS = ("tools", "functions", "response_format", "output_format", "reasoning", "reasoning_effort")


class PromptfooAgent:
    """Its `options` hold the `provider` and the `prompt`, as `suite/dialects/promptfoo_agents.py` writes them."""

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._settings, self._prompt, self._root = agent.options["provider"], agent.options["prompt"], workspace.root
        self._env = workspace.env | render_all(self._settings["env"], {"env": workspace.env}, only_env=True)
        self._provider = provider_of(render_all(self._settings["id"], {"env": self._env}, only_env=True))
        check_environment(self._env)
        self._defaults = default_settings(self._provider, self._env)
        workspace = replace(workspace, env=self._env)
        self._code = PythonAgent(Agent(module=scripts.MODULE, method=scripts.FUNCTION, python=agent.python), workspace)
        is_hosted = self._provider.kind.startswith(("openai", "anthropic"))
        self._model = (
            HostedModel(self._provider, self._config(self._prompt["config"]), workspace) if is_hosted else None
        )

    def run(self, case: Case, timeout: float) -> Trace:
        if self._model:
            self._model.load()  # Importing the SDK is no part of the trial's time.
        started = time.monotonic()
        call = Call(case.input, self._env, started + timeout, self._run_code)
        try:
            trace = self._answer(case, call)
        except NoAnswer as problem:
            trace = problem.trace
        except (ValueError, LookupError, TypeError, AttributeError, OSError) as problem:
            trace = Trace(error=f"The config's prompt or provider cannot be used: {type(problem).__name__}: {problem}")
        tool_calls = [each for part in call.parts for each in part.tool_calls or []]
        return replace(
            trace,
            seconds=call.latency or time.monotonic() - started,
            log="".join(part.log for part in call.parts),
            usage=[usage for part in call.parts for usage in part.usage],
            tool_calls=tool_calls or None,
        )

    def close(self) -> None:
        self._code.close()
        if self._model:
            self._model.close()

    def _answer(self, case: Case, call: Call) -> Trace:
        variables = variables_of(case.input)
        template, own_config = self._template(variables, call)
        prompt = fill(case.input.get(PREFIX, "") + template + case.input.get(SUFFIX, ""), variables, self._env)
        config = self._config(self._prompt["config"] | own_config)
        check_settings(self._provider, config)
        config |= {key: render_all(config[key], variables) for key in _TEMPLATED_SETTINGS if key in config}
        context = {"vars": variables, "prompt": {"raw": template, "label": self._prompt["label"]}}
        response = self._ask(prompt, config, context | {"test": {"vars": variables, "metadata": case.metadata}}, call)
        if response.get("error"):
            return Trace(error=f"The provider reported an error: {output_text(response['error'])}")
        output = response.pop("output", None)
        if output is not None and (transform := self._settings.get("transform")):
            output = call.run(scripts.transform_call(transform, output, context))
        if output is None:
            return Trace(fault="The provider gave no output.")
        declared = {key: config[key] for key in ("tools", "functions") if key in config}
        facts = {"prompt": prompt, "response": response, "provider": self._identity() | {"config": declared}}
        return Trace(output=output, variables=facts)

    def _ask(self, prompt: str, config: dict[str, Any], context: dict[str, Any], call: Call) -> dict[str, Any]:
        """The provider's response, as promptfoo has it: an `output` or an `error`, and perhaps more."""
        kind, name = self._provider
        if self._model:
            return self._model.ask(prompt, config, call)
        if kind.startswith("ollama"):
            return ask_ollama(self._provider, prompt, config, call)
        if kind == "http":
            return ask_endpoint(config.get("url") or name, prompt, config, call)
        if kind == "echo":
            return {"output": prompt, "cost": 0}
        options = {"id": self._settings["id"], "config": config | {"basePath": str(self._root)}}
        if kind == "exec":
            words = ["".join(parts) for parts in re.findall(r"""([^\s"']+)|"([^"]*)"|'([^']*)'""", name)]
            command = [*words, prompt, stringify(options), stringify(context)]
            return {"output": call.run({"language": "exec", "command": command}, is_timed=True)}
        options["config"] = self._with_computed(options["config"], call)
        response = call.run(scripts.file_call(name, "call_api", prompt, options, context), is_timed=True)
        if not isinstance(response, dict) or not response.keys() & {"output", "error"}:
            raise NoAnswer(Trace(fault=f"{name} must return a dict with `output` or `error`."))
        return response

    def _template(self, variables: dict[str, Any], call: Call) -> tuple[str, dict[str, Any]]:
        """The prompt's text, and any settings that its function gave. A file is read anew, from the trial's own arm."""
        prompt = self._prompt
        if "text" in prompt:
            return prompt["text"], {}
        if not is_script(prompt["file"]):
            templates = read_prompts(self._root / prompt["file"])
            if prompt["index"] >= len(templates):
                raise NoAnswer(Trace(error=f"{prompt['file']} has no prompt number {prompt['index'] + 1}."))
            return templates[prompt["index"]].text, {}
        context = {"vars": variables, "provider": self._identity(), "config": prompt["config"]}
        made = call.run(scripts.file_call(prompt["file"], None, context))
        if made is None:
            raise NoAnswer(Trace(fault=f"{prompt['file']} returned no prompt."))
        if isinstance(made, dict) and "prompt" in made:
            return output_text(made["prompt"]), made.get("config") or {}
        return output_text(made), {}

    def _identity(self) -> dict[str, Any]:
        """It is stored with each trial, so an address keeps only its host: any other part may be a credential."""
        name = re.sub(r"^(https?://)(?:[^/]*@)?([^/?#]*).*", r"\1\2", self._settings["id"])
        return {"id": name, "label": self._settings.get("label")}

    def _config(self, overrides: dict[str, Any]) -> dict[str, Any]:
        config = self._defaults | self._settings["config"] | overrides
        return dict(render_all(config, {"env": self._env}, only_env=True))

    def _with_computed(self, value: Any, call: Call) -> Any:
        """A Python provider's setting may name a script, and then stands for what that returns."""
        if isinstance(value, dict):
            return {key: self._with_computed(item, call) for key, item in value.items()}
        if isinstance(value, list):
            return [self._with_computed(item, call) for item in value]
        is_computed = isinstance(value, str) and value.startswith("file://")
        return call.run(scripts.file_call(value, "get_config")) if is_computed else value

    def _run_code(self, request: dict[str, Any], timeout: float) -> Trace:
        trace = self._code.run(Case("code", input=scripts.encode(request)), timeout)
        if trace.fault or trace.error:
            return trace
        reply = json.loads(trace.output)
        outcome = {"output": reply.get("value"), "fault": reply.get("threw"), "error": reply.get("error")}
        return replace(trace, seconds=reply.get("seconds", trace.seconds), **outcome)
