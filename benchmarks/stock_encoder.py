"""Encodes footage as stock vLLM-Omni's video routes do, and prints the seconds. Arguments: FOOTAGE DESTINATION."""

import sys
import time
from pathlib import Path

from vllm_omni.entrypoints.openai.video_api_utils import _encode_video_bytes

from benchmarks.footage import FPS, frames_of

if __name__ == "__main__":
    frames = frames_of(Path(sys.argv[1]))
    start = time.perf_counter()
    # The options are those that its serving_video.py passes unless a request has its own.
    mp4 = _encode_video_bytes(frames, FPS, video_codec_options={"preset": "ultrafast", "threads": "0"})
    Path(sys.argv[2]).write_bytes(mp4)
    print(time.perf_counter() - start)
