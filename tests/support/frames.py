"""A scripted reply as the server-sent events of each protocol."""

import json

SIGNATURE = "c2lnbmVk"  # what every scripted thought is signed with


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def numbered(reply, turn):
    """Each call's id, name and arguments. Arguments given as a string are sent as they are."""
    return [
        (f"call_{turn}_{n}", name, given if isinstance(given, str) else json.dumps(given))
        for n, (name, given) in enumerate(reply.calls)
    ]


def messages(reply, turn):
    sent, cached, made = reply.tokens
    usage = {"input_tokens": sent - cached, "cache_read_input_tokens": cached, "output_tokens": 1}
    yield {"type": "message_start", "message": {"usage": usage}}
    blocks = []
    if reply.thinking:
        deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(reply.thinking)]
        deltas.append({"type": "signature_delta", "signature": SIGNATURE})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.text:
        deltas = [{"type": "text_delta", "text": p} for p in pieces(reply.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call_id, name, arguments in numbered(reply, turn):
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(arguments)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    whole = "tool_use" if reply.calls else "end_turn"
    stop = {"whole": whole, "length": "max_tokens", "blocked": "refusal"}.get(reply.end)
    if stop:
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": stop},
            "usage": {"output_tokens": made},
        }
        yield {"type": "message_stop"}


def gemini(reply, turn):
    calls = [{"functionCall": {"name": name, "args": given}} for name, given in reply.calls]
    if calls:
        calls[0]["thoughtSignature"] = SIGNATURE
    parts = [{"text": p, "thought": True} for p in pieces(reply.thinking)]
    for part in [*parts, *({"text": p} for p in pieces(reply.text)), *calls]:
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
    stop = {"whole": "STOP", "length": "MAX_TOKENS", "blocked": "SAFETY"}.get(reply.end)
    names = ("promptTokenCount", "cachedContentTokenCount", "candidatesTokenCount")
    if stop:
        usage = dict(zip(names, reply.tokens, strict=True))
        yield {"candidates": [{"finishReason": stop}], "usageMetadata": usage}


def chat(reply, turn):
    deltas = [{"reasoning_content": p} for p in pieces(reply.thinking)]
    deltas += [{"content": p} for p in pieces(reply.text)]
    for index, (call_id, name, arguments) in enumerate(numbered(reply, turn)):
        fragments = [{"id": call_id, "function": {"name": name}}]
        fragments += [{"function": {"arguments": p}} for p in pieces(arguments)]
        deltas += [{"tool_calls": [{"index": index, **fragment}]} for fragment in fragments]
    yield from ({"choices": [{"delta": delta}]} for delta in deltas)
    whole = "tool_calls" if reply.calls else "stop"
    if stop := {"whole": whole, "length": "length", "blocked": "content_filter"}.get(reply.end):
        sent, cached, made = reply.tokens
        usage = {"prompt_tokens": sent, "completion_tokens": made}
        yield {"choices": [{"delta": {}, "finish_reason": stop}]}
        yield {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}}


def responses(reply, turn):
    items = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        items.append({"type": "reasoning", "summary": summary, "encrypted_content": SIGNATURE})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        items.append({"type": "message", "role": "assistant", "content": content})
    for call_id, name, arguments in numbered(reply, turn):
        items.append(
            {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        )
    for item in items:
        yield {"type": "response.output_item.added", "item": item}
        if item["type"] == "message":
            yield from (
                {"type": "response.output_text.delta", "delta": p} for p in pieces(reply.text)
            )
        yield {"type": "response.output_item.done", "item": item}
    sent, cached, made = reply.tokens
    usage = {"input_tokens": sent, "output_tokens": made}
    whole = {"output": items, "usage": usage | {"input_tokens_details": {"cached_tokens": cached}}}
    if reply.end == "whole":
        yield {"type": "response.completed", "response": whole}
    elif reason := {"length": "max_output_tokens", "blocked": "content_filter"}.get(reply.end):
        details = {"incomplete_details": {"reason": reason}}
        yield {"type": "response.incomplete", "response": whole | details}


def encode(events):
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )


EVENTS = {"messages": messages, "gemini": gemini, "responses": responses, "chat": chat}
