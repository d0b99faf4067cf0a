"""A robot's client. tests/real/test_robots.py uses OpenPI's own."""

from contextlib import contextmanager

import msgpack
import numpy as np
from websockets.sync.client import connect

OMNI_PATH = "/v1/realtime/robot/openpi"
JOINTS = [0.0, -0.5, 0.25, -2.0, 0.125, 1.5, 0.75]


def flat(red, height=36, width=64):
    return np.full((height, width, 3), (red, 0, 0), np.uint8)


def observation(prompt="Lift the cup", **changes):
    """A change to None takes the key out."""
    own = {"wrist_image_left": flat(10), "exterior_image_1_left": flat(20), "exterior_image_2_left": flat(30)}
    own |= {"joint_position": np.array(JOINTS), "gripper_position": np.array([0.25])}
    whole = {"prompt": prompt} | own | changes
    return {f"observation/{k}" if k in (*own, "image") else k: v for k, v in whole.items() if v is not None}


def packed(value):
    def as_map(array):
        if isinstance(array, np.generic):
            return {b"__npgeneric__": True, b"data": array.item(), b"dtype": array.dtype.str}
        return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}

    return msgpack.packb(value, default=as_map)


def unpacked(content):
    def as_array(item):
        return np.frombuffer(item[b"data"], item[b"dtype"]).reshape(item[b"shape"]) if b"__ndarray__" in item else item

    return content if isinstance(content, str) else msgpack.unpackb(content, object_hook=as_array)


class Robot:
    def __init__(self, socket):
        self.socket = socket
        self.metadata = self.receive()

    def send(self, message):
        self.socket.send(message if isinstance(message, str | bytes) else packed(message))

    def receive(self):
        return unpacked(self.socket.recv(120))

    def ask(self, message):
        self.send(message)
        return self.receive()


@contextmanager
def robot_on(gateway, path="/", key=None, **options):
    options.setdefault("additional_headers", {"Authorization": f"Api-Key {key}"} if key else {})
    with connect(gateway.url.replace("http", "ws", 1) + path, proxy=None, **options) as socket:
        yield Robot(socket)
