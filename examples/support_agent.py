"""A support agent whose refunds wait for a person. The model is scripted, so no key is needed."""

import re

import lilith

ORDERS = {"A-17": {"item": "teapot", "euros": 40, "email": "buyer@example.com"}}
REFUNDED: list[str] = []


@lilith.tool(read_only=True)
def find_order(number: str) -> dict[str, object]:
    """An order's item and price."""
    if number not in ORDERS:
        raise lilith.ToolError("There is no such order. Ask the customer for its number.")
    return ORDERS[number]


@lilith.tool(confirm=True)
def refund(number: str) -> str:
    """Pay an order's price back."""
    REFUNDED.append(number)
    return f"Refunded {ORDERS[number]['euros']} euros."


def hide_emails(call: lilith.ToolCall, text: str) -> str:
    return re.sub(r"[\w.+-]+@[\w.-]+", "[email]", text)


agent = lilith.Agent(
    system_prompt="You answer a shop's customers. Find the order before you refund it.",
    builtin_tools=[],
    tools=[find_order, refund],
    filters=[hide_emails],
)


def script(request: lilith.Request) -> str | lilith.ToolCall:
    results = [result for message in request.messages for result in message.results]
    if len(results) < 2:
        return lilith.ToolCall("refund" if results else "find_order", {"number": "A-17"})
    return "I can send you a new one." if results[-1].is_error else "I have refunded the 40 euros."


if __name__ == "__main__":
    model = lilith.ScriptedModel(script)  # for a real one, set a provider's key and use None
    result = agent.run("My teapot came broken. The order is A-17.", model=model)

    # The run waits in its journal, so another process could decide, days later.
    while result.pending:
        calls = "; ".join(f"{call.name} {call.arguments}" for call in result.pending)
        if input(f"Approve {calls}? [y/N] ") == "y":
            result = agent.approve(result, model=model)
        else:
            result = agent.reject(result, "Offer a replacement.", model=model)
    print(result.answer)
