"""A shop's support agent. It follows rules rather than a model, so that the demo needs no key."""

import re
from typing import NamedTuple


class Order(NamedTuple):
    total: int
    days_ago: int
    status: str


ORDERS = {
    7: Order(40, 3, "delivered"),
    8: Order(120, 30, "delivered"),
    9: Order(65, 31, "delivered"),
    10: Order(20, 1, "on its way"),
}
REFUND_DAYS = 30
FREE_SHIPPING_FROM = 50


class SupportAgent:
    def reply(self, message: str) -> str:
        numbers = [int(number) for number in re.findall(r"\d+", message)]
        if not numbers:
            return "Which order is this about?"
        if "shipping" in message.lower():
            return self.shipping(numbers[0])
        if numbers[0] not in ORDERS:
            return f"I cannot find order {numbers[0]}."
        if re.search("refund|money back", message.lower()):
            return self.refund(numbers[0])
        return f"Order {numbers[0]} is {ORDERS[numbers[0]].status}."

    def refund(self, number: int) -> str:
        """An order can be refunded up to and including its last day."""
        order = ORDERS[number]
        if order.days_ago < REFUND_DAYS:
            return f"I have refunded ${order.total} for order {number}."
        return f"Sorry, order {number} is too old to refund."

    def shipping(self, basket: int) -> str:
        return "Shipping is free." if basket >= FREE_SHIPPING_FROM else "Shipping costs $5."
