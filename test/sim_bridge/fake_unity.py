"""A fake Unity process for the real ai2thor Controller: a square room with a pillar, in THOR's frame.

A file named `fault` in the directory given as the first argument injects a fault. It contains `KIND` or `KIND
once`.
"""

import json
import math
import os
import random
import struct
import sys
import time
from pathlib import Path

import msgpack

METADATA, ACTION, RGB, END = 1, 2, 4, 255
ROOM_HALF_WIDTH, PILLAR_HALF_WIDTH, STANDING_HEIGHT = 1.1, 0.2, 0.9
BEARINGS = {"MoveAhead": 0, "MoveRight": 90, "MoveBack": 180, "MoveLeft": 270}


def write_launcher(directory):
    """Write the executable that ai2thor launches, and return its path."""
    launcher_path = directory / "fake unity"
    launcher_path.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" "{directory}" "$@"\n')
    launcher_path.chmod(0o755)
    return launcher_path


def is_free(x, z):
    return PILLAR_HALF_WIDTH < max(abs(x), abs(z)) < ROOM_HALF_WIDTH


class FakeUnity:
    def __init__(self, directory, width, height):
        self.directory, self.width, self.height = directory, width, height
        self.scene = "FloorPlan1_physics"
        self.x, self.z, self.yaw, self.horizon = 1.0, 0.5, 270.0, 0.0

    def has_fault(self, kind):
        path = self.directory / "fault"
        tokens = path.read_text().split() if path.exists() else []
        if tokens == [kind, "once"]:
            path.unlink()
        return tokens[:1] == [kind]

    def inject_fault(self, phase):
        if self.has_fault(f"crash-{phase}"):
            os._exit(3)
        if self.has_fault(f"hang-{phase}"):
            time.sleep(300)

    def execute_action(self, action):
        """Execute `action` and return the metadata fields that differ from the success defaults."""
        name = action["action"]
        if name in BEARINGS:
            self.inject_fault("moving")
            return self.translate_agent(math.radians(self.yaw + BEARINGS[name]), action["moveMagnitude"])
        if action.get("degrees") == 0:
            return {"lastActionSuccess": False, "errorCode": "InvalidArgument", "errorMessage": "0 degrees"}
        if name in ("RotateLeft", "RotateRight"):
            is_clockwise = (name == "RotateRight") != self.has_fault("inverted-rotation")
            self.yaw = (self.yaw + action["degrees"] * (1 if is_clockwise else -1)) % 360
        elif name in ("LookUp", "LookDown"):
            return self.set_pose(
                self.x, self.z, self.yaw, self.horizon + action["degrees"] * (-1) ** (name == "LookUp")
            )
        elif name == "Teleport" and not self.has_fault("ignore-teleport"):
            return self.set_pose(
                action["position"]["x"], action["position"]["z"], action["rotation"]["y"], action["horizon"]
            )
        elif name == "ChangeResolution":
            self.width, self.height = action["x"], action["y"]
        elif name == "Reset":
            self.scene = action["sceneName"]
        elif name == "GetScenesInBuild":
            return {"actionReturn": [f"FloorPlan{index}_physics" for index in range(1, 431)]}
        elif name == "GetReachablePositions":
            grid = [(i / 4, j / 4) for i in range(-4, 5) for j in range(-4, 5)]
            return {
                "actionReturn": [{"x": x, "y": STANDING_HEIGHT, "z": z} for x, z in grid if is_free(x, z)]
            }
        return {}

    def translate_agent(self, bearing, distance):
        path = [
            (self.x + math.sin(bearing) * distance * n / 50, self.z + math.cos(bearing) * distance * n / 50)
            for n in range(51)
        ]
        end_point = next((point for point in path if not is_free(*point)), path[-1])
        return self.set_pose(*end_point, self.yaw, self.horizon)

    def set_pose(self, x, z, yaw, horizon):
        if not (is_free(x, z) and -30 <= horizon <= 60):
            return {"lastActionSuccess": False, "errorMessage": "blocked by a wall"}
        self.x, self.z, self.yaw, self.horizon = x, z, yaw, horizon
        return {}

    def render_frame(self):
        """Return RGB bytes whose top row is white, so that tests can check the vertical orientation."""
        state = (
            self.scene,
            round(self.x * 100),
            round(self.z * 100),
            round(self.yaw) % 360,
            round(self.horizon),
        )
        rng = random.Random(repr(state))
        bands = [b"".join(rng.randbytes(3) * -(-self.width // 4) for _ in range(4)) for _ in range(4)]
        rows = [bands[4 * row // self.height][: 3 * self.width] for row in range(self.height - 1)]
        pixels = b"".join(rows) + b"\xff" * 3 * self.width
        return bytes(len(pixels)) if self.has_fault("blank") else pixels

    def send_reply(self, pipe, action, overrides):
        position = {"x": self.x, "y": STANDING_HEIGHT, "z": self.z}
        agent = {
            "agent": {
                "position": position,
                "rotation": {"y": self.yaw},
                "cameraHorizon": self.horizon + 2e-5,
            },
            "screenWidth": self.width,
            "screenHeight": self.height,
            "thirdPartyCameras": [],
            "sceneName": self.scene,
            "lastAction": action["action"],
            "lastActionSuccess": True,
            "errorCode": None,
            "errorMessage": "",
            "actionReturn": None,
            **overrides,
        }
        metadata = {
            "agents": [agent],
            "sequenceId": action["sequenceId"],
            "activeAgentId": 0,
            "thirdPartyCameras": [],
        }
        for field_type, body in (
            (METADATA, msgpack.dumps(metadata, use_single_float=True)),
            (RGB, self.render_frame()),
            (END, b""),
        ):
            pipe.write(struct.pack("!BI", field_type, len(body)) + body)
        pipe.flush()

    def serve(self):
        with (self.directory / "pids").open("a") as pids:
            print(os.getpid(), file=pids)
        self.inject_fault("starting")
        with Path(os.environ["AI2THOR_FIFO_SERVER_PIPE_PATH"]).open("wb") as replies:
            self.send_reply(replies, {"action": "", "sequenceId": 0}, {})
            self.inject_fault("connecting")
            with Path(os.environ["AI2THOR_FIFO_CLIENT_PIPE_PATH"]).open("rb") as requests:
                while header := requests.read(5):
                    field_type, length = struct.unpack("!BI", header)
                    if field_type == ACTION:
                        action = json.loads(requests.read(length))
                        self.send_reply(replies, action, self.execute_action(action))


if __name__ == "__main__":
    size = (int(sys.argv[sys.argv.index(f"-screen-{side}") + 1]) for side in ("width", "height"))
    FakeUnity(Path(sys.argv[1]), *size).serve()
