"""The web page's files. They need no key, since they hold nobody's data."""

from pathlib import Path

from fastapi import APIRouter, Response

from earful.errors import NotFoundError, quoted

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parent / "static"
_MEDIA_TYPES = {
    ".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml",
}  # fmt: skip
_FILES = {
    path.relative_to(_FOLDER).as_posix(): path
    for path in _FOLDER.rglob("*")
    if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; script-src 'self' blob:; media-src blob:; frame-ancestors 'none'"
    ),
    "cache-control": "no-cache",
}


@router.get("/")
async def page() -> Response:
    return await page_file("index.html")


@router.get("/web/{name:path}")
async def page_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError(f"the page has no file {quoted(name)}")
    path = _FILES[name]
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
