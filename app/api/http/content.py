"""Serves a stored file, whole or in part."""

import re

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from app.core.errors import ApiError, naming_losses
from storage.blobs import BlobStore
from storage.records import Output


async def content_response(request: Request, blobs: BlobStore, output: Output) -> Response:
    # A key belongs to one job or file, and its content never changes.
    name = output.key.replace("/", "_")
    etag = f'"{name}"'
    headers = {"Accept-Ranges": "bytes", "ETag": etag, "Content-Disposition": f'inline; filename="{name}"'}
    part = None
    if request.method != "POST":
        if etag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if request.headers.get("if-range", etag) == etag:
            part = parse_range(request.headers.get("range", ""), output.size)
    start, stop = part or (0, output.size)
    status = 206 if part else 200
    headers["Content-Length"] = str(stop - start)
    if part:
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{output.size}"
    with naming_losses():
        await blobs.size(output.key, output.size)
        if request.method == "HEAD":
            return Response(None, status, headers, output.media_type)
        return StreamingResponse(await blobs.stream(output.key, start, stop), status, headers, output.media_type)


def parse_range(header: str, size: int) -> tuple[int, int] | None:
    """Start and stop, or None for the whole file, which HTTP allows for any range that we do not serve."""
    match = re.fullmatch(r"bytes=([0-9]{0,30})-([0-9]{0,30})", header.replace(" ", "").lower())
    if match is None or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        start, stop = max(0, size - int(last)), size
    elif last and int(last) < int(first):
        return None
    else:
        start, stop = int(first), min(int(last) + 1, size) if last else size
    if start >= size:
        message = f"Range: the file has {size} bytes. Ask for a range within 0-{size - 1}."
        raise ApiError(416, "range_not_satisfiable", message, "Range", {"Content-Range": f"bytes */{size}"})
    return start, stop
