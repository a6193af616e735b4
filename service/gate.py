"""Who may ask for what. A route needs the API key unless it is named here."""

import re
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest

from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from service.errors import ForbiddenError, ServiceError, UnauthorizedError
from service.routing import refuse
from service.settings import Settings, is_loopback

_OPEN = re.compile(r"/v2/health/(live|ready)|/docs|/openapi\.json|/|/console/.*")
_FOR_PREDICT_KEY = re.compile(r"/v1/models/[^/]+/predict|/v2|/v2/models/.*")
_HOST = re.compile(rb"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::\d+)?")


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._api_key, self._predict_key = _digest(settings.api_key), _digest(settings.predict_key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            objection = self._check_key(scope, headers) if self._api_key else _check_local(headers)
            if objection:
                return await refuse(objection, scope, receive, send)
        return await self._app(scope, receive, send)

    def _check_key(self, scope: Scope, headers: dict[bytes, bytes]) -> ServiceError | None:
        if scope["method"] in ("GET", "HEAD") and _OPEN.fullmatch(scope["path"]):
            return None
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            return UnauthorizedError("This route needs a key. Send it as the header `Authorization: Bearer KEY`.")
        given = sha256(key.strip()).digest()
        if compare_digest(given, self._api_key):
            return None
        if not compare_digest(given, self._predict_key):
            return UnauthorizedError("The key is wrong. Send the one that the server has in BOOSTYARD_API_KEY.")
        if not _FOR_PREDICT_KEY.fullmatch(scope["path"]):
            return ForbiddenError("The predict key can only predict. Send the API key for this route.")
        return None


def _digest(key: SecretStr | None) -> bytes:
    """Digests are compared, so that the time taken tells neither a key's letters nor its length."""
    return sha256(key.get_secret_value().encode()).digest() if key else b""


def _check_local(headers: dict[bytes, bytes]) -> ServiceError | None:
    """Any web page can make its visitor's browser call loopback, directly or by pointing its own name there."""
    host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
    if not _names_loopback(host):
        return ForbiddenError(
            "The Host header must be localhost or a loopback address. To use another name, set BOOSTYARD_API_KEY."
        )
    if origin is not None and origin.lower() != b"http://" + host.lower():
        return ForbiddenError("The request's Origin is another site. Without BOOSTYARD_API_KEY, none is let in.")
    return None


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    found = _HOST.fullmatch(host)
    return found is not None and is_loopback((found[1] or found[2]).decode())
