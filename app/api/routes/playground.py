"""The playground's files. They hold no data, so they are served without a key."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

router = APIRouter(include_in_schema=False)

FOLDER = Path(__file__).parents[1] / "playground"
# Not from the system's table, where .js may be a type that browsers refuse as a module.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "media-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # So that an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
}
FILES = [file for file in FOLDER.iterdir() if file.suffix in MEDIA_TYPES]
ASSETS = {"/" if file.name == "index.html" else f"/static/{file.name}": file for file in FILES}


@router.api_route("/", methods=["GET", "HEAD"])
@router.api_route("/static/{name}", methods=["GET", "HEAD"])
def get_asset(request: Request) -> Response:
    if (file := ASSETS.get(request.scope["path"])) is None:
        raise HTTPException(404)
    content = file.read_bytes()
    headers = HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=MEDIA_TYPES[file.suffix])
