"""Calls to the API, and how their failures end a command."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import quote

import typer

from service.cli.terminal import Document, tell

if TYPE_CHECKING:
    import httpx

FAILED, UNREACHABLE = 1, 3  # exit codes; typer gives 2 to wrong usage and 130 to Ctrl-C

_CONNECT_SECONDS = 10  # the only timeout: reading a large upload takes as long as it takes
_PAGE_ITEMS = 1000


class CommandError(Exception):
    """Its text is all that the user needs."""


class RefusedError(CommandError):
    def __init__(self, detail: str, status: int, code: str | None = None) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


def route(*names: str) -> str:
    """The server decodes a path before it routes it, so quoting alone would not keep a name in its place."""
    for name in names:
        if "/" in name or not name.strip("."):
            raise CommandError(f"{name!r} is not the name of a model, an alias, a dataset or a job.")
    return "/".join(["/v1", *(quote(name, safe="@") for name in names)])


class Client:
    def __init__(self, http: "httpx.Client") -> None:
        self._http = http

    @contextmanager
    def stream(self, method: str, path: str, **request: Any) -> Iterator["httpx.Response"]:
        """A successful reply, whose body is still to be read."""
        with self._http.stream(method, path, **request) as reply:
            if not reply.is_success:
                raise _refusal(reply)
            yield reply

    def call(self, method: str, path: str, body: Document | None = None, **request: Any) -> Document:
        if body is not None:
            request["content"] = json.dumps(body)  # httpx would stumble over NaN, which the server can explain
        with self.stream(method, path, **request) as reply:
            return read_json(reply)

    def get(self, *names: str, **query: Any) -> Document:
        given = {name: value for name, value in query.items() if value is not None}
        return self.call("GET", route(*names), params=given)

    def items(self, collection: str, limit: int | None, **filters: str | None) -> list[Document]:
        """Newest first, from as many pages as it takes."""

        def walk() -> Iterator[Document]:
            cursor = None
            while True:
                page = self.get(collection, cursor=cursor, limit=min(limit or _PAGE_ITEMS, _PAGE_ITEMS), **filters)
                yield from page["items"]
                if (cursor := page["next"]) is None:
                    return

        return list(islice(walk(), limit))


def read_json(reply: "httpx.Response") -> Document:
    try:
        return {} if reply.status_code == 204 else dict(json.loads(reply.read()))
    except ValueError:
        raise _not_ours(reply) from None


def _refusal(reply: "httpx.Response") -> RefusedError:
    if reply.headers.get("content-type") != "application/problem+json":
        return _not_ours(reply)
    problem = json.loads(reply.read())
    detail = problem["detail"]
    if reply.status_code == 401 and "authorization" not in reply.request.headers:
        detail = "The server needs a key. Put it in BOOSTYARD_API_KEY."
    return RefusedError(detail, reply.status_code, problem.get("code"))


def _not_ours(reply: "httpx.Response") -> RefusedError:
    answer = f"{reply.status_code} {reply.reason_phrase}"
    return RefusedError(f"The answer, {answer}, is not boostyard's. Check --url, and any proxy.", reply.status_code)


@contextmanager
def connect(url: str, spare_key: str | None = None) -> Iterator[Client]:
    """A failure within the block ends the command in one line. `spare_key` names a variable to try second."""
    # httpx would load its own command line, and with it click, rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    import httpx

    try:
        with _open(url, _authorization(spare_key)) as http:
            yield Client(http)
        sys.stdout.flush()  # now, while a closed pipe or a full disk can still be handled
    except BrokenPipeError:
        raise  # typer ends quietly
    except httpx.RequestError as failure:
        address = httpx.URL(url).netloc.decode()
        _fail(f"No answer from {address} ({failure}). Start it with `boostyard serve`, or set --url.", UNREACHABLE)
    except (CommandError, OSError, UnicodeError, httpx.InvalidURL) as failure:
        _fail(str(failure), FAILED)


def _fail(message: str, exit_code: int) -> NoReturn:
    tell(f"Error: {message}")
    raise typer.Exit(exit_code)


def _open(url: str, headers: dict[str, str]) -> "httpx.Client":
    import ssl

    import httpx

    if not re.match(r"https?://[^/]", url):
        raise typer.BadParameter("It must start with http:// or https://, and name a host.", param_hint="--url")
    return httpx.Client(
        base_url=url,
        headers=headers,
        timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        # Plain HTTP gets a context that trusts nobody, which saves loading the certificates.
        verify=url.startswith("https") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        mounts={f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")},  # never through a proxy
    )


def _authorization(spare_key: str | None) -> dict[str, str]:
    for variable in filter(None, ["BOOSTYARD_API_KEY", spare_key]):
        if key := os.environ.get(variable):
            if not re.fullmatch(r"[!-~]+", key):  # httpx's own complaint would quote it
                raise CommandError(f"{variable} must be printable ASCII, with no spaces or line ends.")
            return {"authorization": f"Bearer {key}"}
    return {}
