"""What the routes share."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from service.bodies import JsonRoute
from service.problems import Problem
from service.services import Services

PROBLEM_TYPE = "application/problem+json"

_MEANINGS = {
    404: "There is no such thing.",
    409: "Its present state does not allow this.",
    413: "The request, or its reply, is over a limit.",
    422: "The request cannot be carried out as it stands.",
    503: "Too busy. Try again after `Retry-After` seconds.",
}


async def _services(request: Request) -> Services:
    services: Services = request.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]


def make_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=JsonRoute, responses=problems(422))


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """How OpenAPI describes a route's failures."""
    content = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}  # listed as part of Job
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def problem_response(problem: Problem) -> Response:
    headers = {"Retry-After": "1"} if problem.status == 503 else None
    return Response(problem.model_dump_json(), problem.status, headers, PROBLEM_TYPE)
