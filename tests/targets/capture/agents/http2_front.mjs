// Takes HTTP/2, which the AWS SDK for Node speaks, and passes each request on to the server named in the argument.

import { createServer } from "node:http2";
import { buffer } from "node:stream/consumers";

const server = createServer(async (request, response) => {
  const answer = await fetch(process.argv[2] + request.url, { method: "POST", body: await buffer(request) });
  const headers = [...answer.headers].filter(([name]) => /^(content-type|x-amzn-)/.test(name));
  response.writeHead(answer.status, Object.fromEntries(headers)).end(await buffer(answer.body));
}).listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
