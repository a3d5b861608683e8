"""Scripted replies in Anthropic's Messages and OpenAI's Responses, and checks of requests to them.

The official SDKs are the judge of both: they read each stream, and their types check each request.
"""

import collections.abc
import functools
import json

from pydantic import TypeAdapter

from tests.support.scripted_model import MODEL_NAME, Reply


def sse(*events):
    return Reply(
        [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]
    )


def anthropic_events(*blocks, stop="end_turn"):
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 200,
        "cache_creation_input_tokens": 30,
        "output_tokens": 1,
    }
    head = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": MODEL_NAME,
        "content": [],
        "usage": usage,
    }
    events = [{"type": "message_start", "message": head}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        start, deltas = dict(block), []
        for key, kind in (("thinking", "thinking_delta"), ("text", "text_delta")):
            if key in block:
                start[key] = ""
                deltas += [{"type": kind, key: piece} for piece in (block[key][:3], block[key][3:])]
        if "signature" in block:
            start["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if block.get("input"):
            start["input"], text = {}, json.dumps(block["input"])
            deltas += [
                {"type": "input_json_delta", "partial_json": piece}
                for piece in ("", text[:4], text[4:])
            ]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [
            {"type": "content_block_delta", "index": index, "delta": each} for each in deltas
        ]
        events.append({"type": "content_block_stop", "index": index})
    end = {
        "type": "message_delta",
        "delta": {"stop_reason": stop},
        "usage": {"output_tokens": 7, "input_tokens": None},
    }
    return [*events, end, {"type": "message_stop"}]


def anthropic_reply(*blocks, stop="end_turn"):
    return sse(*anthropic_events(*blocks, stop=stop))


def output_message(text, **more):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [part],
        **more,
    }


def responses_events(*items, incomplete=None):
    response = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": MODEL_NAME,
        "output": [],
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }
    events = [{"type": "response.created", "response": response}]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"], "content_index": 0}
        events.append(
            {
                "type": "response.output_item.added",
                "output_index": index,
                "item": item | ({"content": []} if "content" in item else {}),
            }
        )
        for part in item.get("content", []):
            events.append(
                {"type": "response.content_part.added", "part": part | {"text": ""}, **at}
            )
            events.append(
                {"type": "response.output_text.delta", "delta": part["text"], "logprobs": [], **at}
            )
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {
        "input_tokens": 240,
        "input_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 30},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 5},
        "total_tokens": 247,
    }
    done = response | {
        "output": list(items),
        "usage": usage,
        "incomplete_details": incomplete and {"reason": incomplete},
    }
    events.append(
        {"type": "response.incomplete" if incomplete else "response.completed", "response": done}
    )
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def responses_reply(*items, **more):
    return sse(*responses_events(*items, **more))


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    is_list = isinstance(value, collections.abc.Iterable) and not isinstance(value, str)
    return [_plain(each) for each in value] if is_list else value


_adapter = functools.cache(TypeAdapter)


def assert_fits(sdk_type, value):
    """Validation drops the keys that the type does not know, so a value that fits is unchanged."""
    assert _plain(_adapter(sdk_type).validate_python(value)) == value
