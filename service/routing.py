"""What the routes share."""

from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.security import HTTPBearer
from starlette.types import Receive, Scope, Send

from service.bodies import JsonRoute
from service.problems import Problem
from service.services import Services

PROBLEM_TYPE = "application/problem+json"

NEEDS_KEY = Security(
    HTTPBearer(scheme_name="key", description="The API key, or to predict, the predict key.", auto_error=False)
)
"""Only tells OpenAPI. It is gate.py that checks, for every route, whether or not it says this."""

_RETRY = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY}
_MEANINGS = {
    401: "The key is missing or wrong.",
    403: "The key does not open this route; or there is none, and the Host or Origin is foreign.",
    404: "There is no such thing.",
    409: "Its present state does not allow this.",
    413: "The request, or its reply, is over a limit.",
    422: "The request cannot be carried out as it stands.",
    429: "Too many jobs are queued. Try again after `Retry-After` seconds.",
    503: "Too busy. Try again after `Retry-After` seconds.",
}


async def _services(request: Request) -> Services:
    services: Services = request.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]


def make_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(
        prefix=prefix, tags=[tag], route_class=JsonRoute, dependencies=[NEEDS_KEY], responses=problems(401, 403, 422)
    )


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """How OpenAPI describes a route's failures."""
    content = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}  # listed as part of Job
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def problem_response(problem: Problem, path: str) -> Response:
    """Under /v2 a failure takes the form that the Open Inference Protocol gives it."""
    headers = _HEADERS.get(problem.status)
    if path == "/v2" or path.startswith("/v2/"):
        status = 400 if problem.status == 422 else problem.status
        return Response(orjson.dumps({"error": problem.detail}), status, headers, "application/json")
    return Response(problem.model_dump_json(), problem.status, headers, PROBLEM_TYPE)


async def refuse(failure: Exception, scope: Scope, receive: Receive, send: Send) -> None:
    """Report a failure from outside FastAPI."""
    await problem_response(Problem.of(failure), scope["path"])(scope, receive, send)
