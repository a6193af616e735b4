"""Reading request bodies, within limits."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from sys import getsizeof
from typing import Any, BinaryIO, TypeVar, cast

import anyio
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from service.errors import InvalidInputError, TooLargeError
from service.files import FileStore
from service.tables.options import FIRST_BYTES, Limits, ReadOptions

Options = TypeVar("Options", bound=ReadOptions)

CURL_DEFAULT_TYPE = "application/x-www-form-urlencoded"
FORM_TYPE = "multipart/form-data"

_MAX_JSON_BYTES = 16 << 20
_WRITE_BYTES = 2 << 20

FILE_BODY = {
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
    FORM_TYPE: {
        "schema": {
            "type": "object",
            "properties": {"file": {"type": "string", "format": "binary"}},
            "required": ["file"],
        }
    },
}
"""How OpenAPI describes what `receive_file` takes."""


@dataclass(frozen=True)
class Upload:
    path: Path
    content_type: str | None
    filename: str | None = None

    def options(self, given: Options) -> Options:
        """The given options, with the format and encoding that the request implies."""
        with self.path.open("rb") as file:
            return given.resolved(self.content_type, self.filename, file.read(FIRST_BYTES))


@asynccontextmanager
async def receive_file(request: Request, files: FileStore, limits: Limits) -> AsyncIterator[Upload]:
    """The raw body, or the multipart field `file`, on disk for the length of the block."""
    content_type = request.headers.get("content-type", "")
    chunks = _chunks(request, limits.max_upload_bytes, "Send a smaller file, or raise BOOSTYARD_MAX_UPLOAD_BYTES.")
    with files.scratch_file() as path:
        if content_type.lower().startswith(FORM_TYPE):
            upload = await _save_part(request.headers, chunks, path)
        else:
            await _save(chunks, path)
            upload = Upload(path, content_type or None)
        try:
            yield upload
        finally:
            await anyio.Path(path).unlink(missing_ok=True)  # freeing a large file takes a while


async def _chunks(request: Request, limit: int, remedy: str) -> AsyncGenerator[bytes]:
    too_large = TooLargeError(f"The body is over the limit of {limit:,} bytes. {remedy}")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_large
        yield chunk


async def _save(chunks: AsyncIterator[bytes], path: Path) -> None:
    async with await anyio.open_file(path, "wb") as file:
        pending, size = [], 0
        async for chunk in chunks:
            pending.append(chunk)
            if (size := size + getsizeof(chunk)) >= _WRITE_BYTES:
                await file.writelines(pending)
                pending, size = [], 0
        await file.writelines(pending)


async def _save_part(headers: Headers, chunks: AsyncGenerator[bytes], path: Path) -> Upload:
    class Parser(MultiPartParser):
        def on_headers_finished(self) -> None:
            """The file goes straight to its place, and not by way of the system's temporary folder."""
            super().on_headers_finished()
            if self._current_part.file:
                self._current_part.file.file = cast(BinaryIO, file.wrapped)

    remedy = "Send one file as the field `file`, and any options in the query string."
    async with await anyio.open_file(path, "wb") as file:
        try:
            form = await Parser(headers, chunks, max_files=1, max_fields=0).parse()
        except MultiPartException as failure:
            raise InvalidInputError(f"The form cannot be read. {failure.message} {remedy}") from None
    if not isinstance(part := form.get("file"), UploadFile):
        raise InvalidInputError(f"The form has no field `file`. {remedy}")
    return Upload(path, part.content_type, part.filename)


class JsonRoute(APIRoute):
    """Reads a declared body as JSON whatever its Content-Type, so that a plain `curl -d` works."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_json(request: Request) -> Response:
            chunks = _chunks(request, _MAX_JSON_BYTES, "Upload data as a dataset.")
            return await handle(_JsonRequest(request, b"".join([chunk async for chunk in chunks])))

        return handle_as_json if self.body_field else handle


class _JsonRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers})
        self._text = body
        try:
            self._document = from_json(body)
        except ValueError as failure:
            raise InvalidInputError(f"The body is not valid JSON: {failure}.") from None

    async def body(self) -> bytes:
        return self._text

    async def json(self) -> Any:
        return self._document
