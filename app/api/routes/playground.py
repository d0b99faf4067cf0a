"""The files of the playground and the API reference. They hold no data, so they are served without a key."""

import hashlib
from importlib.resources import files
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
    "connect-src 'self'",
    "media-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
# With the last two, the browser refuses to turn any string into markup.
STRICT_POLICY = (
    *POLICY,
    "img-src 'self' blob:",
    "style-src 'self'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
# Swagger UI writes markup and styles, and has its icons in data URLs.
DOCS_POLICY = (*POLICY, "img-src 'self' blob: data:", "style-src 'self' 'unsafe-inline'")
HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # So that an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
}
FILES = [file for file in FOLDER.iterdir() if file.suffix in MEDIA_TYPES]
FILES += [Path(str(files("fastapi_offline")), "static", name) for name in ("swagger-ui-bundle.js", "swagger-ui.css")]
PAGES = {"index.html": "/", "docs.html": "/docs"}
ASSETS = {PAGES.get(file.name, f"/static/{file.name}"): file for file in FILES}


@router.api_route("/", methods=["GET", "HEAD"])
@router.api_route("/docs", methods=["GET", "HEAD"])
@router.api_route("/static/{name}", methods=["GET", "HEAD"])
def get_asset(request: Request) -> Response:
    if (file := ASSETS.get(request.scope["path"])) is None:
        raise HTTPException(404)
    content = file.read_bytes()
    headers = HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    headers["Content-Security-Policy"] = "; ".join(DOCS_POLICY if file.name == "docs.html" else STRICT_POLICY)
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=MEDIA_TYPES[file.suffix])
