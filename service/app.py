"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from engine.errors import EngineError
from service import health
from service.console.routes import add_console
from service.datasets import routes as datasets
from service.errors import InvalidInputError, ServiceError
from service.inference import protocol_routes as protocol
from service.inference import routes as inference
from service.jobs import routes as jobs
from service.models import routes as models
from service.monitoring import routes as monitoring
from service.problems import Problem, invalid_fields
from service.processes import Commons
from service.routing import problem_response
from service.services import Services, start_services
from service.settings import Settings

_DESCRIPTION = """Upload a table, train a model, predict over HTTP.

1. `POST /v1/datasets` with a file.
2. `POST /v1/jobs` with the dataset's id, the label column and a name for the model.
3. `POST /v1/models/{ref}/predict` with rows.

If the server has a key, enter it under **Authorize**.

Failures under `/v1` are RFC 9457 problem documents, whose `detail` names the cause and the remedy."""


def create_app(settings: Settings, commons: Commons) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[dict[str, Services]]:
        async with start_services(settings, commons) as services:
            yield {"services": services}

    failures = ServiceError, EngineError, HTTPException, RequestValidationError, ClientDisconnect
    app = FastAPI(
        title="boostyard",
        version=version("boostyard"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own page loads its scripts from another host
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(failures, _report),
    )
    app.add_exception_handler(Exception, _report_and_close)
    for part in datasets, jobs, models, inference, protocol, health, monitoring:
        app.include_router(part.router)
    add_console(app)
    return app


async def _report_and_close(request: Request, failure: Exception) -> Response:
    """Starlette raises these again, and uvicorn then drops the connection, which the client must not use again."""
    response = await _report(request, failure)
    response.headers["connection"] = "close"
    return response


async def _report(request: Request, failure: Any) -> Response:
    if isinstance(failure, HTTPException):
        status = HTTPStatus(failure.status_code)
        detail = f"{request.method} {request.scope['path'][:200]}: {failure.detail}. /docs lists the routes."
        problem = Problem(title=status.phrase.capitalize(), status=status, code=status.name.lower(), detail=detail)
        response = problem_response(problem, request.scope["path"])
        response.headers.update(failure.headers or {})
        return response
    if isinstance(failure, RequestValidationError):
        failure = invalid_fields(failure.errors())
    elif isinstance(failure, ClientDisconnect):
        failure = InvalidInputError("The connection closed before the body was complete.")
    return problem_response(Problem.of(failure), request.scope["path"])
