import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

# A full-size request, as clients of vLLM-Omni's Cosmos3 server send it.
REFERENCE_FORM = {
    "prompt": "A robot arm lifts a red cup from a kitchen counter and sets it down in the sink. " * 20,
    "negative_prompt": "blurry, distorted, low quality",
    "size": "1280x720",
    "num_frames": "193",
    "fps": "24",
    "num_inference_steps": "35",
    "guidance_scale": "4.0",
    "seed": "42",
    "extra_params": '{"use_resolution_template":false,"use_duration_template":false}',
}


def multipart(fields):
    """For httpx's `files`, which is the only way to make it send multipart with no file."""
    return [(name, (None, value)) for name, value in (fields.items() if isinstance(fields, dict) else fields)]


@contextmanager
def abandoned_post(gateway, path, body, key=None):
    """Sends a request, never reads the reply, and hangs up on leaving the block."""
    address = urlsplit(gateway.url)
    content = json.dumps(body)
    with socket.create_connection((address.hostname, address.port)) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {len(content)}\r\n"
        head += "".join(f"Authorization: {value}\r\n" for value in gateway.http.headers.get_list("authorization"))
        head += f"Idempotency-Key: {key}\r\n\r\n" if key else "\r\n"
        connection.sendall((head + content).encode())
        yield
