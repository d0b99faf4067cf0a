"""Requests to /v1/responses, whose replies are held against the OpenAI SDK's own types."""

import json

from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

EVENT = TypeAdapter(ResponseStreamEvent)


def asking(*parts):
    return [
        {"role": "user", "content": [{"type": "input_text", "text": p} if isinstance(p, str) else p for p in parts]}
    ]


def respond(client, given, **fields):
    reply = client.post("/v1/responses", json={"input": given, **fields})
    assert reply.status_code == 200, reply.text
    Response.model_validate(reply.json())
    return reply.json()


def stream(client, given, **fields):
    reply = client.post("/v1/responses", json={"input": given, "stream": True, **fields})
    assert reply.status_code == 200, reply.text
    *frames, done, _ = reply.text.split("\n\n")
    events = [json.loads(frame.partition("\ndata: ")[2]) for frame in frames]
    assert done == "data: [DONE]"
    assert [frame.partition("\n")[0] for frame in frames] == [f"event: {event['type']}" for event in events]
    assert [EVENT.validate_python(event).sequence_number for event in events] == list(range(len(events)))
    return events


def said(response):
    """Each item's text or arguments."""
    return [item.get("arguments") or item["content"][0]["text"] for item in response["output"]]
