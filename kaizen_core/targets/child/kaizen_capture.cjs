// Copies a Node process's model requests, and their replies, to Kaizen as they happen. NODE_OPTIONS loads this into
// every Node process under test. capture/listener.py describes the messages.

const { subscribe } = require("node:diagnostics_channel");
const { errorMonitor } = require("node:events");
const http = require("node:http");
const http2 = require("node:http2");
const { connect } = require("node:net");

const [, port, token, pattern] = /^(\d+):(\w+):(.*)$/.exec(process.env.KAIZEN_TRAFFIC ?? "") ?? [];
const MODEL_PATHS = new RegExp(pattern);
const test = process.env.KAIZEN_TEST ?? "";

const asBuffer = (body) =>
  ArrayBuffer.isView(body)
    ? Buffer.from(body.buffer, body.byteOffset, body.byteLength)
    : Buffer.from(typeof body === "string" || body instanceof ArrayBuffer ? body : "");
const mayBeForAModel = (url, body) => MODEL_PATHS.test(url) || body.includes('"model"');

// Resolves to a tap if Kaizen takes this for a model request. At the spending cap the process ends, since JavaScript
// has no exception that an SDK's retries let through.
function openTap(method, url, body) {
  const socket = connect({ port: Number(port), host: "127.0.0.1", noDelay: true });
  const send = (message) => socket.writable && socket.write(`${JSON.stringify(message)}\n`);
  const tap = {
    response: (status, headers) => send({ status, headers: Object.fromEntries(headers.map(([n, v]) => [n, `${v}`])) }),
    data: (chunk) => send({ data: asBuffer(chunk).toString("base64") }),
    close: () => socket.end(),
    unreadable() {
      tap.response(200, []);
      tap.close();
    },
    fail(error) {
      // An agent may stop a request itself.
      if (error?.name !== "AbortError") send({ failure: String(error?.cause?.code ?? error?.code ?? error?.name) });
      socket.end();
    },
  };
  send({ token, test, method: method.toUpperCase(), url, data: body.toString("base64") });
  return new Promise((resolve) => {
    socket.on("error", () => resolve()).on("close", () => resolve());
    socket.once("data", (answer) => {
      if (`${answer}` === "s") process.exit(1);
      socket.unref();
      resolve(`${answer}` === "y" ? tap : undefined);
    });
  });
}

function hookFetch() {
  const original = globalThis.fetch;
  const underWay = [];
  globalThis.fetch = async function fetch(input, options) {
    const url = String(input?.url ?? input);
    const method = options?.method ?? input?.method ?? "GET";
    const isJsonRequest = !options?.body && input?.body && /json/.test(input.headers?.get("content-type"));
    const body = asBuffer(isJsonRequest ? await input.clone().arrayBuffer() : options?.body);
    if (!mayBeForAModel(url, body)) return original(input, options);
    const tap = await openTap(method, url, body);
    underWay.push(url);
    try {
      const response = await original(input, options);
      return tap ? await copied(response, tap) : response;
    } catch (error) {
      tap?.fail(error);
      throw error;
    } finally {
      underWay.splice(underWay.indexOf(url), 1);
    }
  };

  // The `undici` package's own requests cannot be copied. Kaizen learns only that there was one.
  subscribe("undici:request:create", ({ request: { method, origin, path } }) => {
    const url = `${origin}${path}`;
    const isCopied = underWay.some((other) => other.includes(path.split("?")[0]));
    if (isCopied || !MODEL_PATHS.test(url)) return;
    openTap(method, url, asBuffer("")).then((tap) => tap?.unreadable());
  });
}

// A response that copies its body as the agent reads it.
async function copied(response, tap) {
  tap.response(response.status, [...response.headers]);
  if (!response.ok || !response.body) {
    tap.data(await response.clone().arrayBuffer());
    tap.close();
    return response;
  }
  const reader = response.body.getReader();
  const body = new ReadableStream({
    type: "bytes",
    async pull(controller) {
      let part;
      do {
        part = await reader.read().catch((error) => (tap.fail(error), Promise.reject(error)));
      } while (!part.done && !part.value.length);
      if (part.done) {
        tap.close();
        controller.close();
        controller.byobRequest?.respond(0);
      } else {
        tap.data(part.value);
        controller.enqueue(new Uint8Array(part.value));
      }
    },
    cancel(reason) {
      tap.close();
      return reader.cancel(reason);
    },
  });
  const { url, redirected, type } = response;
  const kept = Object.entries({ url, redirected, type }).map(([name, value]) => [name, { value }]);
  return Object.defineProperties(new Response(body, response), Object.fromEntries(kept));
}

// Holds back the body of a request that may be a model's until it is whole and Kaizen has answered. `watch` is then
// given the tap. Returns false, having done nothing, for any other request.
function holdBack(request, originals, method, url, firstChunk, watch) {
  if (!mayBeForAModel(url, asBuffer(firstChunk))) return false;
  const calls = [];
  request.write = (...args) => Boolean(calls.push(["write", args]));
  request.end = (...args) => {
    calls.push(["end", args]);
    request.write = request.end = () => request;
    openTap(method, url, Buffer.concat(calls.map(([, [chunk]]) => asBuffer(chunk)))).then((tap) => {
      Object.assign(request, originals);
      if (tap) {
        watch(tap);
        request.on(errorMonitor, tap.fail);
      }
      for (const [name, given] of calls) request[name](...given);
    });
    return request;
  };
  return true;
}

function copyBody(stream, tap) {
  const { push } = stream;
  stream.push = (chunk, ...rest) => {
    if (chunk === null) tap.close();
    else tap.data(chunk);
    return push.call(stream, chunk, ...rest);
  };
}

// Replaces `write` and `end`, so that the first call of either decides whether the request is held back.
function hookFirstWrite(owner, describe, watch) {
  const originals = { write: owner.write, end: owner.end };
  const seen = new WeakSet();
  for (const name of Object.keys(originals)) {
    owner[name] = function (...args) {
      const isFirst = !seen.has(this);
      seen.add(this);
      const isHeld = isFirst && holdBack(this, originals, ...describe(this), args[0], (tap) => watch(this, tap));
      return isHeld ? this[name](...args) : originals[name].apply(this, args);
    };
  }
}

function hookHttp() {
  const describe = ({ method, protocol, host, path }) => [
    method,
    path.startsWith("/") ? `${protocol}//${host.includes(":") ? `[${host}]` : host}${path}` : path,
  ];
  hookFirstWrite(http.ClientRequest.prototype, describe, (request, tap) => {
    request.prependOnceListener("response", (response) => {
      tap.response(response.statusCode, Object.entries(response.headers));
      copyBody(response, tap);
      response.once("close", tap.close);
    });
    // What passes over a WebSocket is not copied. Node refuses an upgrade that has no listener, so none is added then.
    if (request.listenerCount("upgrade")) request.prependOnceListener("upgrade", () => tap.unreadable());
  });
}

// The AWS SDK speaks HTTP/2 to Bedrock.
function hookHttp2() {
  const original = http2.connect;
  http2.connect = (authority, ...rest) => {
    const session = original(authority, ...rest);
    const { request } = session;
    session.request = (headers = {}, ...options) => {
      const stream = request.call(session, headers, ...options);
      const url = `${String(authority?.origin ?? authority).replace(/\/$/, "")}${headers[":path"] ?? "/"}`;
      hookFirstWrite(stream, () => [headers[":method"] ?? "GET", url], (_, tap) => {
        stream.prependOnceListener("response", (given) => tap.response(given[":status"], Object.entries(given)));
        copyBody(stream, tap);
      });
      return stream;
    };
    return session;
  };
}

if (token) {
  if (globalThis.fetch) hookFetch();
  hookHttp();
  hookHttp2();
}
