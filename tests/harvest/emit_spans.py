"""Runs a small agent under a real instrumentation library, and writes its spans as OTLP JSON lines.

    python emit_spans.py LIBRARY FILE

The model is the one at OPENAI_BASE_URL. Nothing is exported but the file.
"""

import base64
import contextlib
import json
import os
import re
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry._logs import set_logger_provider
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

QUESTIONS = ["Where is order 7?", "Hello", "Where is order 7?", "Where is order 13?", "Refuse this"]
SYSTEM = "You work for a shop."


def find_order(order_id: int) -> str:
    """Look up an order."""
    if order_id == 13:
        raise LookupError("no such order")
    return "shipped"


def with_sdk():
    from openai import OpenAI

    client = OpenAI()
    tools = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]

    def ask(question):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        with trace.get_tracer("shop").start_as_current_span("POST /chat"):
            while True:
                reply = client.chat.completions.create(model="small", messages=messages, tools=tools).choices[0].message
                if not reply.tool_calls:
                    return
                messages.append(reply.model_dump(exclude_none=True))
                for call in reply.tool_calls:
                    result = find_order(**json.loads(call.function.arguments))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return ask


def genai_openai():
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    return genai_without_content()


def genai_openai_events():
    """The library's default conventions, which put each message in a log record."""
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
    return genai_without_content()


def genai_without_content():
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    return with_sdk()


def openinference_openai():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    return with_sdk()


def openllmetry_openai():
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    return with_sdk()


def openinference_langchain():
    from langchain.agents import create_agent
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    agent = create_agent("openai:small", [find_order], system_prompt=SYSTEM)
    return lambda question: agent.invoke({"messages": [{"role": "user", "content": question}]})


def openinference_agents():
    from agents import Agent, Runner, function_tool, set_trace_processors
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    set_trace_processors([])  # The SDK's own would send the traces to OpenAI.
    OpenAIAgentsInstrumentor().instrument()
    agent = Agent(name="shop", instructions=SYSTEM, model="small", tools=[function_tool(find_order)])
    return lambda question: Runner.run_sync(agent, question)


def pydantic_ai():
    from pydantic_ai import Agent

    Agent.instrument_all()
    return Agent("openai:small", instructions=SYSTEM, tools=[find_order]).run_sync


def as_otlp_json(message):
    """OTLP's JSON is protobuf's, but with ids in hexadecimal and enums as numbers."""
    text = json.dumps(MessageToDict(message, use_integers_for_enums=True))
    return re.sub(r'("(?:trace|span|parentSpan)Id": ")([^"]+)', lambda id: id[1] + base64.b64decode(id[2]).hex(), text)


if __name__ == "__main__":
    spans, tracers = InMemorySpanExporter(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(tracers)
    logs, loggers = InMemoryLogRecordExporter(), LoggerProvider()
    loggers.add_log_record_processor(SimpleLogRecordProcessor(logs))
    set_logger_provider(loggers)
    ask = globals()[sys.argv[1]]()
    for question in QUESTIONS:
        with contextlib.suppress(Exception):
            ask(question)
    batches = [encode_spans([span]) for span in spans.get_finished_spans()]
    batches += [encode_logs([record]) for record in logs.get_finished_logs()]
    Path(sys.argv[2]).write_text("".join(f"{as_otlp_json(batch)}\n" for batch in batches))
