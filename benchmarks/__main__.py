"""`make bench`. It exits with 1 if a row could not be measured, but not for a missed target."""

import json
import logging
import shlex
import signal
import sys
import time
from dataclasses import asdict

from benchmarks import machine, report, runner
from benchmarks.launches import Launches
from benchmarks.options import FOLDER, ROOT, parse
from benchmarks.rows import ROWS
from benchmarks.servers import stop_kept
from engines.base.hardware import Hardware


def main() -> int:
    options = parse(ROWS)
    if options.stop or options.in_turn:
        stop_kept()
    if options.stop:
        return 0
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    # The servers are in other process groups, so only an orderly exit stops them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    (FOLDER / "results").mkdir(parents=True, exist_ok=True)
    hardware = Hardware.detect()
    if hardware.build is None or (hardware.build == "cuda" and not hardware.gpus):
        sys.exit("The benchmark needs a build of vLLM that runs on this machine. Run `make install`.")
    setting = machine.describe(hardware, options) | {"Flags": shlex.join(sys.argv[1:]) or "none"}

    rows = {name: row for name, row in ROWS.items() if name in options.only}
    experiments = {kind: kind(options) for kind, _ in rows.values()}
    try:
        runner.run(list(experiments.values()), Launches(options, hardware.on_gpu))
    except KeyboardInterrupt:
        setting["Interrupted"] = "some rounds are missing"

    results = {name: experiments[kind].results for name, (kind, _) in rows.items()}
    cells = [report.cells(name, line, results[name]) for name, (_, lines) in rows.items() for line in lines]
    remarks = {name: "; ".join(report.remarks(found)) for name, found in results.items()}
    bullets = ["".join(f"- {name}: {text}\n" for name, text in part.items() if text) for part in (setting, remarks)]
    text = f"{bullets[0]}\n{report.table(cells)}\n\n{bullets[1]}"
    saved = FOLDER / "results" / time.strftime("%Y%m%d-%H%M%S.json")
    saved.write_text(json.dumps({"setting": setting, "rows": {name: asdict(one) for name, one in results.items()}}))
    saved.with_suffix(".md").write_text(text)
    print(f"\n{text}\nRaw samples: {saved.relative_to(ROOT)}")
    return int("Interrupted" in setting or any(found.error for found in results.values()))


if __name__ == "__main__":
    sys.exit(main())
