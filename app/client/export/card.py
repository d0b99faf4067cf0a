"""A dataset's card, which says what made the data."""

from collections import Counter
from collections.abc import Iterator

import yaml

from app.client.manifest import Sample

FACES = {
    True: "Blurred: the guardrails pixelated the faces that they found",
    False: "Not blurred: the guardrails were off, or did not finish",
    None: "Not recorded",
}
TEXT = """\
---
{header}---

# A generated dataset

**This data is generated.** A world model rendered it, through cosmos-gateway. It is no recording of the real world, and
may break the laws of physics. The licences of the models below may set terms for its use.

**Its scores are model-labelled.** A score is a reasoner's opinion, from 0 to 1, of whether a sample is physically
plausible, shows its prompt, and meets its `criteria` if it has any. No person gave or checked them.
{selection}

## How it was made

| What | Value | Samples |
| --- | --- | --- |
{table}

{about}"""


class Card:
    def __init__(self, format_name: str, min_score: float | None) -> None:
        self._format, self._min_score = format_name, min_score
        self._facts = Counter[tuple[str, str]]()
        self.count = 0

    def add(self, sample: Sample) -> None:
        self.count += 1
        self._facts.update(_facts(sample))

    def text(self, about: str) -> str:
        """`about` is the format's own part."""
        tags = ["synthetic", "cosmos", *["LeRobot"] * (self._format == "lerobot")]
        selection = "A sample that missed the `min_score` of its own request was left out."
        if self._min_score is not None:
            selection = f"Samples with a score below {self._min_score:g} were left out."
        order = list(dict.fromkeys(what for what, _ in self._facts))
        facts = sorted(self._facts.items(), key=lambda fact: order.index(fact[0][0]))
        table = "\n".join(f"| {what} | {value} | {count:,} |" for (what, value), count in facts)
        return TEXT.format(header=yaml.safe_dump({"tags": tags}), selection=selection, table=table, about=about)


def _facts(sample: Sample) -> Iterator[tuple[str, str]]:
    line = sample.line
    revision = f"revision {_code(line['revision'])}" if line.get("revision") else "revision not recorded"
    yield "Generator", f"{_code(line['model'])}, {revision}"
    if line.get("lora"):
        yield "Adapter", _code(line["lora"]["name"])
    if line.get("varied_by"):
        yield "Prompt written by", _code(line["varied_by"])
    if line.get("revised_prompt"):
        yield "Prompt expanded by", _code(line.get("reasoner"))
    yield "Scored by", "No score" if line["score"] is None else _code(line["scored_by"])
    yield "Faces", FACES[line.get("guardrails")]
    used = line.get("approximations")
    yield "Approximations", "Not recorded" if used is None else ", ".join(map(_code, used)) or "None"


def _code(name: str | None) -> str:
    """A name stays text in a table's cell."""
    return "`{}`".format(" ".join(name.replace("`", "'").replace("|", r"\|").split())) if name else "Not recorded"
