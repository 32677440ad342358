// The agent of providers.mjs as a program or an HTTP server. It catches every exception.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { catching } from "./providers.mjs";

if (process.argv[2] === "program") {
  console.log(await catching(await json(process.stdin)));
  process.exit();
}
createServer(async (request, response) => response.end(await catching(await json(request)))).listen(
  process.env.PORT,
  "127.0.0.1",
);
