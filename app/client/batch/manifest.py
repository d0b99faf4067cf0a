"""Where each row stands: what the journal says of it, if that still holds."""

from app.client.batch.folder import Folder
from app.client.batch.rows import BadRow, Row, text_of
from app.client.gateway import Json

# Every line has these, so that a reader needs no test for them.
BLANK: Json = {"files": [], "job": None, "score": None, "action": None, "answer": None, "warnings": [], "error": None}


def state_of(row: Row, folder: Folder) -> Json:
    entry = folder.entries.get(row.name, {})
    if entry.get("fingerprint") != row.fingerprint:
        return {"status": "pending"}
    if entry["status"] == "completed" and not all((folder.path / name).is_file() for name in entry["files"]):
        return {"status": "pending"}
    return {name: value for name, value in entry.items() if name not in ("fingerprint", "owns")}


def line_of(row: Row | BadRow, folder: Folder) -> Json:
    head = {"line": row.line, "id": row.id, "type": None, "status": "invalid"}
    if isinstance(row, BadRow):
        return head | BLANK | {"error": {"code": "invalid_row", "message": row.error}}
    asked = {"type": row.work.kind, "question" if row.work.kind == "question" else "prompt": text_of(row.work)}
    kept = {"notes": row.notes, "metadata": row.work.fields.get("metadata")}
    return head | asked | {name: value for name, value in kept.items() if value} | BLANK | state_of(row, folder)
