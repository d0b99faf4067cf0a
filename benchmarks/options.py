"""The flags of `make bench`."""

import argparse
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import Side

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / ".bench"


@dataclass(frozen=True)
class Options:
    only: list[str]
    rounds: int | None
    reasoner: str | None
    generator: str | None
    reasoner_flags: list[str]
    generator_flags: list[str]
    footage: Path | None
    send: str
    stock_decoder: str | None
    in_turn: bool
    gateway_only: bool
    keep: bool
    stop: bool

    @property
    def sides(self) -> list[Side]:
        return ["gateway"] if self.gateway_only else ["stock", "gateway"]


def parse(rows: Collection[str]) -> Options:
    parser = argparse.ArgumentParser("make bench", description="Measures the gateway beside the stock servers.")
    add = parser.add_argument
    add("--only", nargs="+", choices=rows, default=list(rows), metavar="ROW", help=", ".join(rows))
    add("--rounds", type=int, metavar="N", help="Default: 1 to 30, by the row's cost.")
    add("--reasoner", type=_model, metavar="MODEL", help="Default: a tiny Qwen3-VL.")
    add("--generator", type=_model, metavar="MODEL", help="Default: the demo's tiny Cosmos3.")
    add("--reasoner-flags", type=shlex.split, default=[], metavar="FLAGS", help="For vLLM, on both sides.")
    add("--generator-flags", type=shlex.split, default=[], metavar="FLAGS", help="For vLLM-Omni, on both sides.")
    add("--footage", type=Path, metavar="FILE", help="For the mp4 row. Default: a sample from imageio's wheel.")
    add("--send", choices=("file", "data"), default="file", help="The kind of URL that carries a video.")
    add("--stock-decoder", metavar="NAME", help="vLLM's video backend. Default: the faster of opencv and torchcodec.")
    add("--gateway-only", action="store_true", help="Start no stock server.")
    lifetime = parser.add_mutually_exclusive_group().add_argument
    lifetime("--in-turn", action="store_true", help="Load one side at a time, and only what a row needs.")
    lifetime("--keep", action="store_true", help="Leave the stock servers up. Later runs use them.")
    lifetime("--stop", action="store_true", help="Stop the servers that --keep left, and measure nothing.")
    options = Options(**vars(parser.parse_args()))
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.footage and not options.footage.is_file():
        parser.error(f"{options.footage} is not a file")
    return options


def _model(name: str) -> str:
    return str(Path(name).resolve()) if Path(name).is_dir() else name
