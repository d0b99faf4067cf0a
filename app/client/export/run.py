"""What `export` does: chooses a batch's samples, and has them written as a dataset that is whole or not there."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from app.client.export import lerobot, media_folder
from app.client.export.card import Card
from app.client.manifest import MANIFEST, SCORES, Sample, samples_in, spelt
from app.client.output import PART_SUFFIX, ending_on_sigterm, explain, holding, progress_bars, say
from app.client.renders import digest
from app.client.score.scores_file import ScoresFile
from app.config.settings import SettingsError
from engines.base.errors import StartFailed


def export(folder: Path, format_name: str, out: Path, min_score: float | None) -> None:
    card, left_out = Card(format_name, min_score), Counter[str]()
    try:
        with ending_on_sigterm(), progress_bars() as bars:
            bar = bars.add_task("export", total=sum(1 for _ in samples_in(folder, Counter())), detail="")

            def chosen() -> Iterator[Sample]:
                for sample in _scored(folder, left_out):
                    bars.advance(bar)
                    if cause := _unfit(sample, format_name) or _rejection(sample, min_score):
                        left_out[cause] += 1
                    else:
                        card.add(sample)
                        yield sample
                if not card.count:
                    raise SettingsError(f"There is nothing to export. Left out of {MANIFEST}: {spelt(left_out) or 0}.")

            with _staged(out) as staged:
                write = lerobot.write if format_name == "lerobot" else media_folder.write
                about = write(chosen(), staged)
                (staged / "README.md").write_text(card.text(about), encoding="utf-8")
    except OSError as error:
        raise StartFailed(explain(error)) from error
    if left_out:
        say(f"Left out: {spelt(left_out)}.")
    say(f"Exported {card.count:,} to {out}. Its README.md says how to load it.")


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A hidden folder inside `out`, which may be a mount point. The next export clears what a killed one has left."""
    part, is_new = out / PART_SUFFIX, not out.exists()
    if not is_new and (not out.is_dir() or any(entry != part for entry in out.iterdir())):
        raise SettingsError(f"{out} is there already, and an export replaces nothing. Choose another --out.")
    part.mkdir(parents=True, exist_ok=True)
    with holding(part / "lock", f"Another export is writing {out}."):
        try:
            shutil.rmtree(staged := part / "dataset", ignore_errors=True)
            staged.mkdir()
            yield staged
            for entry in list(staged.iterdir()):
                entry.rename(out / entry.name)
        finally:
            shutil.rmtree(part, ignore_errors=True)
            if is_new and not any(out.iterdir()):
                out.rmdir()


def _scored(folder: Path, left_out: Counter[str]) -> Iterator[Sample]:
    """A score from the `score` command is later than the take's own, and so counts instead."""
    scores = ScoresFile(folder / SCORES)
    for sample in samples_in(folder, left_out):
        later = scores.verdicts(sample.name, digest(sample.path)) if scores.has(sample.name) else []
        verdict = later[-1] if later else sample.verdict or {}
        criteria = verdict.get("asked", sample.line).get("criteria")
        judged = {"score": verdict.get("score"), "scored_by": verdict.get("model"), "criteria": criteria}
        yield replace(sample, line=sample.line | judged)


def _unfit(sample: Sample, format_name: str) -> str | None:
    kind = sample.line["type"]
    if format_name == "lerobot":
        return lerobot.unfit(sample)
    return None if format_name == f"{kind}folder" else f"of type {kind} (see --format {kind}folder)"


def _rejection(sample: Sample, min_score: float | None) -> str | None:
    least, score = sample.line.get("min_score") if min_score is None else min_score, sample.line["score"]
    if not least or (score is not None and score >= least):
        return None
    if score is None:
        return "with no score (see `cosmos-gateway score`)"
    return "below the row's min_score" if min_score is None else "below --min-score"
