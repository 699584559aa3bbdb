"""What the scripted models do: place an order while billing hangs, look whether it exists, and answer."""

PROMPT = "Place order A-1."
CALLS = [
    ("create_order", {"order_ref": "A-1", "billing_seconds": 600}),
    ("get_order", {"order_ref": "A-1"}),
]


def answer(tool_results):
    return "\n".join(f"The model read: {text}" for text in tool_results)
