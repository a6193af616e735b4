"""/, /docs and /console"""

from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_HERE = Path(__file__).parent
_SWAGGER_UI = files("fastapi_offline") / "static"

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# With no trusted types to be had, the browser refuses every way of turning a string into markup.
_CONSOLE_POLICY = f"{_POLICY}; img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
_DOCS_POLICY = f"{_POLICY}; img-src 'self' data:"
# Revalidated each time, or an upgrade could leave a browser with modules of two releases.
_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_HEADERS)
        return response


def add_console(app: FastAPI) -> None:
    _add_page(app, "/", "index.html", _CONSOLE_POLICY)
    _add_page(app, "/docs", "docs.html", _DOCS_POLICY)
    app.mount("/console/swagger-ui", _Assets(directory=str(_SWAGGER_UI)))
    app.mount("/console", _Assets(directory=_HERE / "static"))


def _add_page(app: FastAPI, path: str, file: str, policy: str) -> None:
    async def page(_request: Request) -> Response:
        return FileResponse(_HERE / file, headers=_HEADERS | {"Content-Security-Policy": policy})

    app.add_route(path, page, include_in_schema=False)
