"""Asks Cosmos3 what a robot should do next, given a camera image and an instruction. Prints one action a line."""

import argparse
import os
import sys
from pathlib import Path

import httpx


def checked(response: httpx.Response) -> httpx.Response:
    if response.is_error:
        sys.exit(f"The gateway answered {response.status_code}: {response.text}")
    return response


def next_actions(gateway: httpx.Client, image: bytes, **fields) -> tuple[list[list[float]], bytes]:
    """A row of numbers for each step, and an MP4 of what the model expects them to lead to."""
    form = {"action_mode": "policy", **fields}
    video = checked(gateway.post("/v1/videos/sync", data=form, files={"input_reference": image}))
    job_path = f"/v1/videos/{video.headers['X-Video-Id']}"
    job = checked(gateway.get(job_path)).json()
    checked(gateway.delete(job_path))  # Jobs are kept, so a control loop would fill the disk.
    for warning in job["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    return job["action"]["data"], video.content


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("instruction")
    parser.add_argument("--domain", default="droid_lerobot", help="the embodiment, which sets an action's width")
    parser.add_argument("--actions", type=int, default=16, help="how many steps to plan")
    parser.add_argument("--fps", default="15", help="the steps in a second")
    parser.add_argument("--video", type=Path, help="save the predicted video here")
    parser.add_argument("--url", default=os.environ.get("COSMOS_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--api-key", default=os.environ.get("COSMOS_GATEWAY_API_KEY") or "unused")
    args = parser.parse_args()

    headers = {"Authorization": f"Bearer {args.api_key}"}
    # No limit on reading, since the reply comes only after the queue and the render.
    with httpx.Client(base_url=args.url, headers=headers, timeout=httpx.Timeout(30, read=None)) as gateway:
        actions, mp4 = next_actions(
            gateway,
            args.image.read_bytes(),
            prompt=args.instruction,
            domain_name=args.domain,
            action_chunk_size=args.actions,
            fps=args.fps,
        )
    for action in actions:
        print(action)
    if args.video:
        args.video.write_bytes(mp4)


if __name__ == "__main__":
    main()
