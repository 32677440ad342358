import shutil
import subprocess

import pytest
from support.targets import opted_in

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

TYPED = {
    "src/agent.ts": """
        import { greeting } from "./words";
        interface Reply { text: string }
        export const agent = {
          async generate(name: string): Promise<Reply> {
            if (!name) throw new Error("no name");
            return { text: `${greeting} ${name}` };
          },
        };
    """,
    "src/words.ts": "export const greeting: string = 'Hello';",
}


def ask(harness, source, file="agent.mjs", timeout=30, agent=None, **fields):
    harness.write({file: source})
    return harness.run(timeout, agent={"module": file, **(agent or {})}, **(fields or {"args": ["a", "b"]}))


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("export default (a, b) => a + b; export const main = () => 0", "ab"),
        ("export default { run: () => 0 }; export const main = async (a) => a", "a"),
        ("export default { prefix: '>', process(a, b) { return this.prefix + b } }", ">b"),
        ("export const limit = 3; export const shop = { generate: (...all) => all }", ["a"]),
        ("export const shop = { text: ({ messages }) => messages[0].content }", "a"),
        ("export const shop = { model: { invoke: (a) => a } }", "a"),
        ("export class Shop { run(a) { return a } }", "a"),
        ("export default async function* () { yield { textDelta: 'x' }; yield 'y'; yield { content: 'z' } }", "xyz"),
        (
            "export default () => { const a = { n: 1n, s: new Set([2]) }; a.a = a; return a }",
            {"n": "1", "s": [2], "a": "[circular]"},
        ),
        ("export default () => {}", None),
    ],
)
def test_the_callable_is_found(harness, source, answer):
    trace = ask(harness, source)
    assert (trace.fault, trace.output) == (None, answer)


def test_commonjs(harness):
    assert (
        ask(harness, "const all = { hi: (a) => a }; module.exports = all", "a.cjs", agent={"method": "hi"}).output
        == "a"
    )
    assert ask(harness, "exports.__esModule = true; exports.default = (a, b) => b", "b.js").output == "b"


def test_an_instance_lasts_for_one_conversation(harness):
    source = "export class Shop { heard = []; reply(text) { this.heard.push(text); return this.heard.join() } }"
    expect = {"evaluation_targets": [{"name": "heard", "source": "variable", "criteria": "Both."}]}
    for _ in range(2):
        turns = [{"input": "a"}, {"input": "b"}]
        trace = ask(harness, source, agent={"class": "Shop", "method": "reply"}, turns=turns, expect=expect)
        assert (trace.output, trace.variables) == ("a,b", {"heard": ["a", "b"]})


@pytest.mark.parametrize(("fresh", "counts"), [(False, [1, 2]), (True, [1, 1])])
def test_the_gate_keeps_no_state(harness, fresh, counts):
    harness.fresh = fresh
    assert [ask(harness, "let calls = 0; export default () => ++calls").output for _ in range(2)] == counts


def test_printing_does_not_touch_the_answer(harness):
    trace = ask(
        harness,
        "export default () => { console.log('{\"output\": 1}'); return 2 }",
    )
    assert (trace.output, trace.log) == (2, '{"output": 1}\n')


def test_failures_are_the_agents_and_affect_no_later_case(harness):
    source = """
        export default (what) => {
          if (what === "throw") throw new TypeError("bad order");
          if (what === "exit") process.exit(3);
          while (what === "spin");
          return what;
        };
    """
    assert ask(harness, source, input="throw").fault == "agent.mjs:2: TypeError: bad order"
    assert ask(harness, source, input="exit").fault == "The agent exited with code 3."
    assert ask(harness, source, timeout=0.3, input="spin").fault == "The agent timed out after 0.3 s."
    assert ask(harness, source, input="fine").output == "fine"


def test_code_that_does_not_load_fails(harness):
    assert "SyntaxError" in ask(harness, "export default (", "a.mjs").fault
    assert "It exports: limit" in ask(harness, "export const limit = 3", "b.mjs").fault


def test_a_provider_error_is_an_error(harness):
    trace = ask(
        harness,
        "export default () => { throw new (class RateLimitError extends Error { status = 429 })('slow') }",
    )
    assert (trace.fault, trace.error) == (None, "The agent's model provider refused it: Error: slow")


@pytest.mark.parametrize(("status", "is_error"), [(402, True), (429, True), (500, True), (400, False), (404, False)])
def test_a_status_from_the_vercel_sdk_is_classified_as_in_python(harness, status, is_error):
    source = "export default (statusCode) => { throw Object.assign(Error(), { name: 'AI_APICallError', statusCode }) }"
    trace = ask(harness, source, input=status)
    assert (bool(trace.error), bool(trace.fault)) == (is_error, not is_error)


def test_typescript_is_stripped_by_node_or_a_loader_is_asked_for(harness):
    strips = subprocess.check_output(["node", "-p", "Boolean(process.features.typescript)"], text=True) == "true\n"
    trace = ask(harness, "export default (a: string): string => a", "agent.mts")
    if strips or shutil.which("tsx"):
        assert trace.output == "a"
    else:
        assert "npm install --save-dev tsx" in trace.error


@pytest.mark.optin
@pytest.mark.parametrize("loader", ["tsx", "ts-node"])
@pytest.mark.parametrize("manifest", ["{}", '{"type": "module"}'])
def test_typescript_through_the_projects_loader(harness, loader, manifest):
    installed = opted_in("KAIZEN_TEST_NODE_MODULES")
    harness.write(TYPED | {"package.json": manifest})
    (harness.root / "node_modules").mkdir()
    for name in (loader, "typescript"):
        (harness.root / "node_modules" / name).symlink_to(installed / name)
    assert harness.run(agent={"module": "src/agent.ts"}, input="Ada").output == {"text": "Hello Ada"}
    assert harness.run(agent={"module": "src/agent.ts"}, input="").fault == "src/agent.ts:5: Error: no name"
