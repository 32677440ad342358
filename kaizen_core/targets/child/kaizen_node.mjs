// Loads a TypeScript or JavaScript agent and calls it. Requests and answers are lines of JSON on the socket whose
// number is the first argument. The first request names the agent; each later one is a call.

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { resolveResult } from "./kaizen_values.mjs";

const METHODS_GIVEN_ALL_ARGUMENTS = ["run", "process", "execute", "invoke", "call"];
const METHODS_GIVEN_FIRST_ARGUMENT = ["generate", "generateText"];
// A name that starts with a dot, a slash or an alias such as `@/` is one of the project's own files.
const MISSING_PACKAGE = /Cannot find (?:package|module) '((?:@[\w.-]+\/)?\w[\w.-]*)'/;

class SetupError extends Error {}

async function importAgent({ file, programs }) {
  if (!existsSync(file)) throw new Error(`There is no file ${file}. Correct the agent's \`module\`.`);
  if (/\.([mc]?ts|tsx)$/.test(file)) {
    const places = [file, join(process.cwd(), "package.json"), ...programs];
    const tsx = resolvePackage("tsx", places);
    const tsNode = resolvePackage("ts-node", places);
    if (tsx) {
      await import(pathToFileURL(tsx));
    } else if (tsNode && !file.endsWith(".mts")) {
      const require = createRequire(file);
      require(tsNode).register({
        transpileOnly: true,
        experimentalResolver: true,
        moduleTypes: { "**/*": "cjs" },
        compilerOptions: { module: "commonjs", moduleResolution: "node", esModuleInterop: true },
      });
      return require(file);
    } else if (!process.features.typescript) {
      throw new SetupError(
        `Node ${process.versions.node} cannot run TypeScript. Run \`npm install --save-dev tsx\`, or use Node 22.18 or later.`,
      );
    }
  }
  const exports = await import(pathToFileURL(file));
  // Node gives a CommonJS module's exports as its default, and finds only some of their names.
  const inner = exports.default;
  if (inner?.__esModule) return inner;
  return createRequire(file).cache[file]?.exports === inner && isObject(inner) ? { ...inner, default: inner } : exports;
}

function resolvePackage(name, places) {
  for (const place of places) {
    try {
      return createRequire(place).resolve(name);
    } catch (error) {
      if (error.code !== "MODULE_NOT_FOUND") throw error;
    }
  }
}

const isObject = (value) => typeof value === "object" && value !== null;
const isClass = (value) => typeof value === "function" && /^class\b/.test(Function.prototype.toString.call(value));

// Returns a factory for the agent of one trial: its `call`, and the `owner` whose attributes checks may read.
function findAgent(exports, spec) {
  const names = Object.keys(exports).join(", ") || "nothing";
  const missing = (what) => new Error(`${spec.file} exports no ${what}. It exports: ${names}.`);
  if (spec.class) {
    const named = exports[spec.class] ?? (exports.default?.name === spec.class ? exports.default : undefined);
    if (!named) throw missing(spec.class);
    return () => bind(named, spec.method) ?? fail(`${spec.class} has no method ${spec.method ?? "to call"}.`);
  }
  const { default: main, ...named } = exports;
  if (spec.method && typeof exports[spec.method] === "function") return () => bind(exports, spec.method);
  if (spec.method && main?.name === spec.method) return () => bind(main);
  const candidates = [typeof main === "function" ? main : undefined, exports.main, main, ...Object.values(named)];
  const found = candidates.find((value) => callable(isClass(value) ? value.prototype : value, spec.method));
  if (!found) throw missing(spec.method ? `function or method ${spec.method}` : "function or agent to call");
  return () => bind(found, spec.method);
}

function bind(value, method) {
  const owner = isClass(value) || (method && typeof value?.prototype?.[method] === "function") ? new value() : value;
  const call = callable(owner, method);
  return call && { owner, call };
}

function callable(owner, method) {
  if (typeof owner === "function" && !method) return owner;
  if (!isObject(owner)) return undefined;
  const first = (names) => names.find((name) => typeof owner[name] === "function");
  const all = first(method ? [method] : METHODS_GIVEN_ALL_ARGUMENTS);
  if (all) return (...args) => owner[all](...args);
  if (method) return undefined;
  const one = first(METHODS_GIVEN_FIRST_ARGUMENT);
  if (one) return (input) => owner[one](input);
  if (first(["text"])) return (content) => owner.text({ messages: [{ role: "user", content }] });
  return [owner.model, owner.component].filter(isObject).map((part) => callable(part)).find(Boolean);
}

function fail(message) {
  throw new Error(message);
}

function describeError(error) {
  if (error instanceof SetupError) return { error: error.message };
  const root = `${process.cwd()}/`;
  const stack = String(error?.stack ?? "").replaceAll(`file://${root}`, root);
  const message = String(error).replaceAll(root, "");
  if (isProviderError(error)) return { error: providerErrors.prefix + message };
  const missing = /MODULE_NOT_FOUND$/.test(error?.code) && MISSING_PACKAGE.exec(error.message)?.[1];
  if (missing) return { error: `The package ${missing} is not installed. Install the project's dependencies.` };
  const lines = stack.split("\n").filter((line) => !line.includes("kaizen_node.mjs"));
  const frame = lines.find((line) => line.includes(root) && !line.includes("node_modules") && /:\d+/.test(line));
  const place = frame?.slice(frame.indexOf(root) + root.length).match(/^[^:]+:\d+/)?.[0];
  return { fault: place ? `${place}: ${message}` : message, log: lines.join("\n").replaceAll(root, "") };
}

// The definitions of kaizen_provider_errors.py, which arrive in the first request.
let providerErrors;

function isProviderError(error, depth = 0) {
  if (!isObject(error) || depth > 5) return false;
  const { statuses, exceptions, missingKey } = providerErrors;
  if (exceptions.includes(error.name) || new RegExp(missingKey).test(error.message)) return true;
  if (exceptions.includes(error.constructor?.name) && "status" in error) return true;
  // The Vercel SDK has one class for every failed call. It has no status if the connection failed.
  if (error.name === "AI_APICallError" && statuses.includes(error.statusCode ?? 503)) return true;
  return isProviderError(error.lastError ?? error.cause, depth + 1);
}

// JSON.stringify throws on cycles and BigInt, and empties a Map or a Set.
function encode(answer) {
  const path = [];
  return JSON.stringify(answer, function (_, value) {
    if (typeof value === "bigint") return value.toString();
    if (typeof value === "string") return value.toWellFormed?.() ?? value;
    if (!isObject(value)) return value;
    while (path.length && path.at(-1).plain !== this) path.pop();
    if (path.some((step) => step.value === value)) return "[circular]";
    const plain = value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;
    path.push({ value, plain });
    return plain;
  });
}

let createAgent, agent, trial;

async function answer(request) {
  if (!createAgent) {
    providerErrors = request.providerErrors;
    createAgent = findAgent(await importAgent(request), request);
    return {};
  }
  if (request.trial !== trial) {
    agent = createAgent();
    trial = request.trial;
  }
  const output = await resolveResult(await agent.call(...request.args));
  return { output, variables: Object.fromEntries(request.variables.map((name) => [name, agent.owner[name]])) };
}

const channel = new Socket({ fd: Number(process.argv.splice(2)[0]) }).setEncoding("utf8");
let pending = "";
channel.on("close", () => process.exit());
channel.on("data", async (chunk) => {
  pending += chunk;
  if (!chunk.endsWith("\n")) return;
  const request = JSON.parse(pending);
  pending = "";
  const reply = await answer(request).then(encode).catch((error) => encode(describeError(error)));
  channel.write(`${reply}\n`);
});
