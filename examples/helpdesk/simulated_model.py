"""Stands in for a hosted model, on the loopback address. It follows the rules in its prompt, and slips at random.

A message that matches one rule is nearly always routed right. One that matches several is close to a coin toss, which
is how a real model's cases come to be flaky.
"""

import http.client
import json
import os
import random
import re
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler

SLIPS = {"simulated-small": 0.3, "simulated-medium": 0.01, "simulated-large": 0.005}
SECONDS = {"simulated-small": 0.005, "simulated-medium": 0.01, "simulated-large": 0.03}


def ask(model: str, prompt: str, message: str) -> list[str]:
    """The team and the greeting. The request is a real one, so that Kaizen sees its tokens and its errors."""
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": message}]
    with socketserver.TCPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.handle_request).start()
        connection = http.client.HTTPConnection("127.0.0.1", server.server_address[1])
        connection.request("POST", "/v1/chat/completions", json.dumps({"model": model, "messages": messages}))
        reply = json.loads(connection.getresponse().read())
    return reply["choices"][0]["message"]["content"].split("\n")


def _reply(model: str, prompt: str, message: str) -> str:
    time.sleep(random.lognormvariate(0, 0.4) * SECONDS[model])
    rules = re.findall(r"^- (\w+): (.+)$", prompt, re.MULTILINE)
    teams = [team for team, words in rules if any(word in message.lower() for word in words.split(", "))]
    team = random.choice(teams) if teams and random.random() > SLIPS[model] else "general"
    is_sorry = "!" in message and random.random() < (1 - SLIPS[model] if "apologise" in prompt else 0.1)
    return f"{team}\n{'I am sorry about this.' if is_sorry else 'Thank you for writing.'}"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, message = (each["content"] for each in request["messages"])
        text = _reply(request["model"], prompt, message)
        status, body = 503, {"error": {"message": "The simulated model is overloaded."}}
        if random.random() >= float(os.environ.get("HELPDESK_OUTAGE", "0")):
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
            usage = {"prompt_tokens": len(prompt + message) // 4, "completion_tokens": len(text) // 4}
            status, body = 200, {"model": request["model"], "choices": [choice], "usage": usage}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass
