// Runs pieces of a promptfoo config's JavaScript, one at a time. The arguments are two file descriptors, for lines of
// requests and of replies, so standard output is only a log.
const fs = require("node:fs");
const net = require("node:net");
const readline = require("node:readline");
const { pathToFileURL } = require("node:url");

const CANNOT_LOAD = ["MODULE_NOT_FOUND", "ERR_MODULE_NOT_FOUND", "ERR_UNKNOWN_FILE_EXTENSION"];

function compiles(body) {
  try {
    return Boolean(new Function(body));
  } catch {
    return false;
  }
}

// An assertion on one line gives the value of its last statement.
function returningLast(line) {
  const code = line.trim().replace(/;+\s*$/, "");
  if (!/^(const|let|var)\s/.test(code)) return `return ${code}`;
  for (let at = code.lastIndexOf(";"); at > 0; at = code.lastIndexOf(";", at - 1)) {
    const [start, last] = [code.slice(0, at), `return ${code.slice(at + 1)}`];
    if (compiles(start) && compiles(last)) return `${start}; ${last}`;
  }
  return code;
}

async function call(request) {
  if (request.file) {
    const exported = await import(pathToFileURL(request.file));
    const main = exported.default?.default ?? exported.default;
    const found = request.function ? (exported[request.function] ?? main?.[request.function]) : main;
    if (found === undefined) throw new Error(`${request.file} does not export ${request.function ?? "a function"}`);
    return typeof found === "function" ? found(...request.arguments) : found;
  }
  const body = request.line ? returningLast(request.body) : request.body;
  return new Function(...request.names, "process", body)(...request.arguments, process);
}

async function serve(requests, replies) {
  const input = new net.Socket({ fd: requests, writable: false });
  for await (const line of readline.createInterface({ input })) {
    const reply = await call(JSON.parse(line))
      .then((value) => JSON.stringify({ value: value ?? null }))
      .catch((problem) => JSON.stringify({ [CANNOT_LOAD.includes(problem?.code) ? "error" : "threw"]: String(problem) }));
    fs.writeFileSync(replies, `${reply}\n`);
  }
  process.exit(0);
}

serve(...process.argv.slice(2).map(Number));
