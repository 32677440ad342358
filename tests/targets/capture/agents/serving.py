"""The agent of `providers.py` as a program, an HTTP server or an MCP server. It catches every exception."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from providers import catching


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        answer = catching(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())


if sys.argv[1] == "program":
    print(catching(json.loads(input())))
elif sys.argv[1] == "http":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
else:
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("agent")
    server.tool()(catching)
    if "PORT" in os.environ:
        server.run("streamable-http", host="127.0.0.1", port=int(os.environ["PORT"]))
    else:
        server.run()
