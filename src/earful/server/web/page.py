"""The web page at /. It needs no key, since its files hold nobody's data."""

from pathlib import Path

from fastapi import APIRouter, Response

from earful.errors import NotFoundError, quoted

router = APIRouter(include_in_schema=False)

_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_MEDIA_TYPES = {
    ".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml",
}  # fmt: skip
_HEADERS = {
    "content-security-policy": "default-src 'self'; media-src blob:; frame-ancestors 'none'",
    "cache-control": "no-cache",
}


@router.get("/")
async def page() -> Response:
    return await page_file("index.html")


@router.get("/web/{name}")
async def page_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError(f"the page has no file {quoted(name)}")
    path = _FILES[name]
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
