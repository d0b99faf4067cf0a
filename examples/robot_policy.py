"""Drives a simulated arm in a closed loop: observe, ask for actions, carry some out, and observe again."""

import argparse
import os
import sys
import time
from pathlib import Path

import msgpack
import numpy as np
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import ClientConnection, connect


class SimulatedArm:
    """Put your robot in its place. It goes wherever it is told, and its cameras always show one photo."""

    def __init__(self, photo: Path) -> None:
        self.view = np.asarray(Image.open(photo).convert("RGB").resize((640, 360)))
        self.joints, self.gripper = np.array([0, -0.63, 0, -2.51, 0, 1.88, 0]), 0.0

    def observe(self) -> dict[str, object]:
        return {
            "observation/wrist_image_left": self.view,
            "observation/exterior_image_1_left": self.view,
            "observation/exterior_image_2_left": self.view,
            "observation/joint_position": self.joints,
            "observation/gripper_position": self.gripper,
        }

    def move(self, action: np.ndarray) -> None:
        self.joints, self.gripper = action[:7].clip(-2.8, 2.8), float(action[7] > 0.5)


def infer(server: ClientConnection, observation: dict[str, object]) -> np.ndarray:
    """What `WebsocketClientPolicy.infer` of the package openpi-client does."""

    def as_map(array: np.ndarray) -> dict[bytes, object]:
        return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}

    server.send(msgpack.packb(observation, default=as_map))
    if isinstance(reply := server.recv(), str):
        sys.exit(f"The gateway answered {reply}")
    actions = msgpack.unpackb(reply)["actions"]
    return np.frombuffer(actions[b"data"], actions[b"dtype"]).reshape(actions[b"shape"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("instruction")
    parser.add_argument("--calls", type=int, default=10, help="how often to observe")
    parser.add_argument("--actions", type=int, default=16, help="how many of each call's 32 actions to carry out")
    parser.add_argument("--url", default=os.environ.get("COSMOS_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--api-key", default=os.environ.get("COSMOS_GATEWAY_API_KEY") or "unused")
    args = parser.parse_args()

    arm, url = SimulatedArm(args.image), args.url.replace("http", "ws", 1).rstrip("/") + "/"
    try:
        server = connect(url, additional_headers={"Authorization": f"Api-Key {args.api_key}"}, compression=None)
    except InvalidStatus as refusal:
        sys.exit(f"The gateway answered {refusal.response.status_code}: {refusal.response.body.decode()}")
    with server:
        server.recv()  # Its metadata.
        for _ in range(args.calls):
            began = time.perf_counter()
            actions = infer(server, arm.observe() | {"prompt": args.instruction})
            print(f"{len(actions)} actions in {time.perf_counter() - began:.2f} s", file=sys.stderr)
            for action in actions[: args.actions]:
                arm.move(action)
                print(action.tolist())


if __name__ == "__main__":
    main()
