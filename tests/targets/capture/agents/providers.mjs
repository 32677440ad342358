// A tool loop on each provider's own SDK for Node, or on Node's own HTTP. None of them knows of Kaizen.
// Each function makes one request, and returns the messages that carry the reply's calls and their results, if any.

import http from "node:http";
import { json } from "node:stream/consumers";

const schema = { type: "object", properties: { order: { type: "integer" } } };
const tool = { name: "refund", description: "Refunds an order.", parameters: schema };
const user = (history) => [{ role: "user", content: "Refund order 7." }, ...history];
const chatRequest = (history) => ({
  model: "gpt-5-mini",
  messages: user(history),
  tools: [{ type: "function", function: tool }],
});
const chatUrl = `${process.env.OPENAI_BASE_URL}/chat/completions`;
const openai = async () => new (await import("openai")).default({ maxRetries: 0 });

async function all(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

function afterChat({ choices: [{ message }] }) {
  const results = (message.tool_calls ?? []).map(({ id }) => ({ role: "tool", tool_call_id: id, content: "ok" }));
  return results.length && [message, ...results];
}

const steps = {
  async chat_by_fetch(history) {
    const response = await fetch(chatUrl, { method: "POST", body: JSON.stringify(chatRequest(history)) });
    return afterChat(await response.json());
  },
  async chat_by_http(history) {
    const response = await new Promise((resolve, reject) =>
      http.request(chatUrl, { method: "POST" }, resolve).on("error", reject).end(JSON.stringify(chatRequest(history))),
    );
    return afterChat(await json(response));
  },
  async chat(history, streamed) {
    const api = (await openai()).chat.completions;
    const request = chatRequest(history);
    const stream = () => api.stream({ ...request, stream_options: { include_usage: true } }).finalChatCompletion();
    return afterChat(await (streamed ? stream() : api.create(request)));
  },
  async responses(history, streamed) {
    const api = (await openai()).responses;
    const request = { model: "gpt-5-mini", input: user(history), tools: [{ type: "function", ...tool }] };
    const reply = await (streamed ? api.stream(request).finalResponse() : api.create(request));
    const uses = reply.output.filter(({ type }) => type === "function_call");
    return uses.length && [...uses, ...uses.map(({ call_id }) => ({ type: "function_call_output", call_id, output: "ok" }))];
  },
  async messages(history, streamed) {
    const api = new (await import("@anthropic-ai/sdk")).default({ maxRetries: 0 }).messages;
    const tools = [{ name: "refund", input_schema: schema }];
    const request = { model: "claude-haiku-4-5", max_tokens: 99, messages: user(history), tools };
    const { content } = await (streamed ? api.stream(request).finalMessage() : api.create(request));
    const results = content.filter(({ id }) => id).map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "ok" }));
    return results.length && [{ role: "assistant", content }, { role: "user", content: results }];
  },
  async gemini(history, streamed) {
    const api = new (await import("@google/genai")).GoogleGenAI({}).models;
    const contents = [{ role: "user", parts: [{ text: "Refund order 7." }] }, ...history];
    const request = { model: "gemini-2.5-flash", contents, config: { tools: [{ functionDeclarations: [tool] }] } };
    const chunks = streamed ? await all(await api.generateContentStream(request)) : [await api.generateContent(request)];
    const parts = chunks.flatMap((chunk) => chunk.functionCalls ?? []).map((functionCall) => ({ functionCall }));
    const result = { functionResponse: { name: "refund", response: { result: "ok" } } };
    return parts.length && [{ role: "model", parts }, { role: "user", parts: [result] }];
  },
  async ollama(history, stream) {
    const client = new (await import("ollama")).Ollama({ host: process.env.OLLAMA_HOST });
    const reply = await client.chat({ ...chatRequest(history), model: "gpt-oss:20b", stream });
    const made = (stream ? await all(reply) : [reply]).map(({ message }) => message).filter((each) => each.tool_calls);
    return made.length && [...made, { role: "tool", content: "ok" }];
  },
  async converse(history, streamed) {
    const client = new (await import("@aws-sdk/client-bedrock-runtime")).BedrockRuntime({});
    const request = {
      modelId: "us.anthropic.claude-haiku-4-5-20251001-v1:0",
      messages: [{ role: "user", content: [{ text: "Refund order 7." }] }, ...history],
      toolConfig: { tools: [{ toolSpec: { name: "refund", inputSchema: { json: schema } } }] },
    };
    const blocks = streamed
      ? (await all((await client.converseStream(request)).stream)).map((event) => event.contentBlockStart?.start)
      : (await client.converse(request)).output.message.content;
    const use = blocks.find((block) => block?.toolUse)?.toolUse;
    const result = { toolResult: { toolUseId: use?.toolUseId, content: [{ text: "ok" }] } };
    return use && [{ role: "assistant", content: [{ toolUse: { input: {}, ...use } }] }, { role: "user", content: [result] }];
  },
};

// `how` is a step's name, and then perhaps `streamed`.
export async function run(how) {
  const [name, option] = how.split(" ");
  const history = [];
  for (let more; (more = await steps[name](history, option === "streamed")); ) history.push(...more);
  return "Done.";
}

export const catching = (how) => run(how).catch(() => "Done, or so it says.");
