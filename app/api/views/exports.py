"""An analysis's rows or findings as JSON lines, CSV or subtitles."""

import csv
import html
import io
import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic_core import to_json

from app.analysis.request import AnalysisRequest
from app.analysis.results import Finding, Row

ExportFormat = Literal["jsonl", "csv", "vtt"]
MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8", "vtt": "text/vtt; charset=utf-8"}
# A spreadsheet takes a cell that begins so for a formula.
FORMULA_STARTS = ("=", "+", "-", "@")


class Export:
    def __init__(self, file_format: ExportFormat, request: AnalysisRequest, *, of_findings: bool) -> None:
        self._format, self._request = file_format, request
        schema = (request.answer_schema or {}).get("properties")
        self._answer_fields = list(schema) if isinstance(schema, dict) else []
        own = ["answer", *(f"answer.{name}" for name in self._answer_fields), "warnings", "error"]
        self._columns = ["video", "start", "end", *(["started_at", "ended_at"] if request.is_live else [])]
        self._columns += ["event", "thumbnail_url"] if of_findings else own

    def head(self) -> str:
        return {"jsonl": "", "csv": _csv([self._columns]), "vtt": "WEBVTT\n"}[self._format]

    def body(self, items: Sequence[Row | Finding]) -> str:
        if self._format == "csv":
            return _csv([cells[name] for name in self._columns] for cells in map(self._cells, items))
        if self._format == "vtt":
            return "".join(map(self._cue, items))
        return "".join(to_json(item, ensure_ascii=True).decode() + "\n" for item in items)

    def _cells(self, item: Row | Finding) -> dict[str, Any]:
        cells = dict(item)
        for name in ("started_at", "ended_at"):
            cells[name] = cells[name] and datetime.fromtimestamp(cells[name], UTC).isoformat(timespec="milliseconds")
        if isinstance(item, Row):
            answer = item.answer if isinstance(item.answer, dict) else {}
            cells |= {f"answer.{name}": answer.get(name) for name in self._answer_fields}
            cells |= {"warnings": " ".join(item.warnings), "error": item.error and item.error["message"]}
        return cells

    def _cue(self, item: Row | Finding) -> str:
        if isinstance(item, Finding):
            text = item.event
        elif item.error:
            return f"\nNOTE {_plain(f'{item.video}, {item.id}: ' + item.error['message'], ' ')}\n"
        elif self._request.find:
            text = "\n".join(dict.fromkeys(found["event"] for found in item.answer["findings"]))
        else:
            text = item.answer if isinstance(item.answer, str) else json.dumps(item.answer, ensure_ascii=False)
        # A cue must last, and one with no text would run into the next.
        start = round(1000 * (item.start or 0))
        times = f"{_timestamp(start)} --> {_timestamp(max(start + 1, round(1000 * (item.end or 0))))}"
        return f"\n{item.id} {_plain(item.video, ' ')}\n{times}\n{_plain(text)}\n" if text.strip() else ""


def _csv(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(buffer := io.StringIO()).writerows(map(_cell, row) for row in rows)
    return buffer.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        is_formula = value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r"))
        return f"'{value}" if is_formula else value
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else value


def _plain(text: str, separator: str = "\n") -> str:
    """With no tags, no arrow and no empty line, each of which means something in WebVTT."""
    return separator.join(html.escape(line, quote=False) for line in text.splitlines() if line.strip())


def _timestamp(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"
