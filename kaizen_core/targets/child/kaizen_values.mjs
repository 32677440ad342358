// Takes the answer out of what a JavaScript agent returns, and reads a stream to its end.

// The one key of an object that holds a stream's parts, which Kaizen then assembles.
const STREAM = "$stream";
const ANSWER_KEYS = ["output", "answer", "result", "response", "reply", "text"];

export async function resolveResult(pending) {
  const result = await pending;
  if (typeof result !== "object" || result === null) return result ?? null;
  if (result instanceof Uint8Array) return fromBytes(result);
  // Frameworks' results also hold the prompts and the state of the run. These are the Vercel AI SDK's.
  if ("partialObjectStream" in result) return drain(result.fullStream).then(() => result.object);
  if ("fullStream" in result) return drain(result.fullStream);
  if ("textStream" in result) return drain(result.textStream);
  if ("finishReason" in result && "usage" in result && !isPlain(result)) return generated(result);
  // And these are the OpenAI Agents SDK's.
  if ("finalOutput" in result && "completed" in result) return drain(result).then(() => result.finalOutput ?? null);
  if ("finalOutput" in result && "newItems" in result) return result.finalOutput ?? null;
  if (result instanceof Response) return fromResponse(result);
  if (result[Symbol.asyncIterator] || typeof result.next === "function") return drain(result);
  if (!isPlain(result)) return result;
  const key = ANSWER_KEYS.find((name) => result[name] && result[name] !== result);
  const answer = key && (await resolveResult(result[key]));
  return key && answer !== result[key] ? { ...result, [key]: answer } : result;
}

const isPlain = (value) => Object.getPrototypeOf(value) === Object.prototype;

function generated(result) {
  if ("object" in result) return result.object;
  // Reading `output` throws unless the model finished its answer.
  return (result.finishReason === "stop" && "output" in result ? result.output : undefined) ?? result.text;
}

async function fromResponse(response) {
  if (!response.ok) throw new Error(`The agent's response is HTTP ${response.status}: ${await response.text()}`);
  return { [STREAM]: [fromBytes(await response.arrayBuffer())] };
}

async function drain(stream) {
  const parts = [];
  for await (const part of stream) {
    if (part?.type === "error" && part.error instanceof Error) throw part.error;
    parts.push(part);
  }
  // A character may be split between two parts.
  const areBytes = parts.length > 0 && parts.every((part) => part instanceof Uint8Array);
  return { [STREAM]: areBytes ? [fromBytes(Buffer.concat(parts))] : parts };
}

// Text if it is UTF-8. Otherwise base64, in which Kaizen recognises an image.
function fromBytes(bytes) {
  const buffer = Buffer.from(bytes);
  const text = buffer.toString();
  return Buffer.from(text).equals(buffer) ? text : buffer.toString("base64");
}
