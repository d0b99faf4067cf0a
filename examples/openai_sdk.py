"""Renders the better of two takes from an enhanced prompt, saves it, and asks the reasoner about it."""

import argparse
import os
import sys
import warnings
from pathlib import Path

from openai import OpenAI

# The SDK warns that OpenAI is retiring its own video service, which has no bearing on the gateway.
warnings.filterwarnings("ignore", "The Sora API|deprecated$", DeprecationWarning)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--output", type=Path, default="clip.mp4")
    parser.add_argument("--question", default="What happens in this video?")
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--url", default=os.environ.get("COSMOS_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--api-key", default=os.environ.get("COSMOS_GATEWAY_API_KEY") or "unused")
    args = parser.parse_args()

    client = OpenAI(base_url=f"{args.url.rstrip('/')}/v1", api_key=args.api_key)

    # Fields that OpenAI lacks go in extra_body, and come back as plain attributes.
    video = client.videos.create_and_poll(prompt=args.prompt, extra_body={"enhance_prompt": True, "best_of": 2})
    if video.status == "failed":
        sys.exit(f"The render failed: {video.error.message}")
    for warning in video.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Revised prompt: {video.revised_prompt}")
    for take in video.candidates:
        label = "Winner" if take["winner"] else "Other"
        print(f"{label}: seed {take['seed']}, score {take['score']}, {take['url']}\n  {take['reason']}")

    client.videos.download_content(video.id).write_to_file(args.output)
    print(f"Saved {video.id} as {args.output}")

    # The gateway knows its own URLs and reads the video from its store, so nothing is uploaded.
    content = [{"type": "video_url", "video_url": {"url": video.url}}, {"type": "text", "text": args.question}]
    stream = client.chat.completions.create(
        model=client.models.list().data[0].id,  # Reasoners are listed first.
        messages=[{"role": "user", "content": content}],
        max_tokens=args.max_tokens,
        stream=True,
    )
    print("Answer: ", end="")
    for chunk in stream:
        print(chunk.choices[0].delta.content or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
