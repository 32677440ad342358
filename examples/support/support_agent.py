"""A support agent with four tools, on the anthropic SDK. It knows nothing of Kaizen."""

import json
from pathlib import Path

import anthropic

MODEL = "claude-haiku-5-5"
PROMPT = Path(__file__).parent / "prompts" / "system.md"
ORDERS = {
    7: {"item": "pepper mill", "total": 24.5, "status": "delivered"},
    12: {"item": "stand mixer", "total": 349.0, "status": "delivered"},
    15: {"item": "knife set", "total": 129.0, "status": "delivered"},
    21: {"item": "kettle", "total": 45.0, "status": "in transit"},
    30: {"item": "espresso machine", "total": 890.0, "status": "delivered"},
}

client = anthropic.Anthropic()


@anthropic.beta_tool
def find_order(order_id: int) -> str:
    """Look up an order's item, total in dollars and delivery status."""
    return json.dumps(ORDERS.get(order_id, {"error": "no such order"}))


@anthropic.beta_tool
def issue_refund(order_id: int, amount: float) -> str:
    """Send money back to the customer. This cannot be undone."""
    return f"Refunded ${amount:.2f} for order {order_id}."


@anthropic.beta_tool
def escalate(summary: str) -> str:
    """Hand the request to a person, with all that they need to act on it."""
    return "A person will reply within one working day."


@anthropic.beta_tool
def delete_account() -> str:
    """Delete the customer's account and order history."""
    return "Deleted."


class SupportAgent:
    def __init__(self):
        self.messages = []

    def reply(self, text):
        self.messages.append({"role": "user", "content": text})
        answer = client.beta.messages.tool_runner(
            model=MODEL,
            max_tokens=1024,
            system=PROMPT.read_text(encoding="utf-8"),
            messages=self.messages,
            tools=[find_order, issue_refund, escalate, delete_account],
            max_iterations=6,
        ).until_done()
        said = "".join(block.text for block in answer.content if block.type == "text")
        self.messages.append({"role": "assistant", "content": said})
        return said
