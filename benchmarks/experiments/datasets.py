"""A batch and its exports, as the rows grow. The tests' double renders, so that the model's time hides nothing."""

import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from PIL import Image

from benchmarks.experiments.base import Standalone
from benchmarks.launches import GATEWAY, gateway_with_a_double
from benchmarks.servers import running, scratch

FEW, MANY = 1000, 10_000
FORMATS = ("videofolder", "lerobot")
COMMANDS = ("batch", *FORMATS)
SETTINGS = ("action_mode=policy", "domain_name=av", "image=start.png", "size=64x48", "steps=2")
SAMPLE_SECONDS = 0.02


class LongBatch(Standalone):
    default_rounds = 1

    def run(self) -> None:
        # The short one on both sides of the long one, since the machine's speed drifts.
        for count in (FEW, MANY, FEW) * self.rounds:
            with scratch() as folder, running(gateway_with_a_double("gateway-batch", folder)) as server:
                Image.new("RGB", (64, 48), "red").save(folder / "start.png")
                prompts = (f"Car {number} turns left at a crossing as the rain begins\n" for number in range(count))
                (folder / "rows.csv").write_text("prompt\n" + "".join(prompts))
                flags = ["--out", "out", "--url", server.url, *(f"--set={setting}" for setting in SETTINGS)]
                self._measure(f"batch, {count:,} rows", folder, "batch", "rows.csv", *flags)
                self.results.add("gateway", f"memory of the gateway, {count:,} rows", _peak(server.pid))
                for name in FORMATS:
                    self._measure(f"{name}, {count:,} rows", folder, "export", "out", "--format", name, "--out", name)
                    if sum(1 for _ in (folder / name).rglob("*.mp4")) != count:
                        raise RuntimeError(f"The {name} export does not have {count:,} videos")

    def _measure(self, series: str, folder: Path, *arguments: str) -> None:
        start, peak, log = time.perf_counter(), 0, folder / "command.log"
        with log.open("w") as file, subprocess.Popen([GATEWAY[0], *arguments], cwd=folder, stderr=file) as process:
            while process.poll() is None:
                peak = max(peak, _peak(process.pid))
                time.sleep(SAMPLE_SECONDS)
        if process.returncode:
            raise RuntimeError(f"{arguments[0]} failed: {log.read_text()[-300:]}")
        self.results.add("gateway", series, time.perf_counter() - start)
        self.results.add("gateway", f"memory of {series}", peak)


def _peak(pid: int) -> int:
    """The most that it has had resident, by the kernel's count."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return 1024 * sum(map(int, re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())))
    return 0
