"""/v1/jobs"""

from collections.abc import AsyncIterator
from typing import Annotated

from anyio import to_thread
from fastapi import Body, Depends, Header, Query
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse

from service import examples
from service.cluster.refusals import require_scheduler
from service.errors import InvalidInputError, NotFoundError
from service.idempotency import IdempotencyKey, Receipt
from service.inference.replies import negotiate
from service.jobs.planning import Stored, plan_prediction, plan_training
from service.jobs.schemas import Job, JobRequest, Status, TrainRequest
from service.jobs.scoring import stream_result
from service.paging import Page, PageQuery
from service.routing import ServicesDep, make_router, problems
from service.services import Services
from service.tables.replies import MEDIA_TYPES

router = make_router("/v1/jobs", "Jobs")

Wait = Annotated[
    float, Query(ge=0, le=86_400, description="Hold the reply until the job ends, for at most this many seconds.")
]


class _JobsQuery(PageQuery):
    status: Status | None = None


@router.post("", status_code=202, responses=problems(409, 413, 429, 503))
async def create_job(
    request: Annotated[JobRequest, Body(openapi_examples=examples.JOB)],
    services: ServicesDep,
    wait: Wait = 0,
    key: IdempotencyKey = None,
) -> Job:
    """Queue a job. Whatever can be refused before it runs is refused now."""
    sent = [request.model_dump(exclude_unset=True)]
    job = await services.replies.once(key, sent, Job, lambda receipt: _submit(request, services, receipt))
    return await services.watcher.wait(job.id, wait) if wait else job


async def _submit(request: JobRequest, services: Services, receipt: Receipt | None) -> Job:
    stores = services.datasets, services.files
    if request.distributed:
        require_scheduler(services.settings)
    elif request.memory_limit_mb is None and services.settings.workers:  # else the worker's own machine decides
        request.memory_limit_mb = services.settings.megabytes_per_job
    if isinstance(request, TrainRequest):
        base = None if request.base_model is None else await _resolve(request.base_model, services)
        plan = await services.offload(lambda: plan_training(request, base, *stores))
    else:
        model = await _resolve(request.model, services)
        plan = await services.offload(lambda: plan_prediction(request, model, *stores))
    return await to_thread.run_sync(services.jobs.add, plan, receipt)


async def _resolve(reference: str, services: Services) -> Stored:
    try:
        version = await to_thread.run_sync(services.models.get, reference)
        return version, await services.catalog.load(version)
    except NotFoundError as failure:
        raise InvalidInputError(failure.detail) from None


@router.get("")
def list_jobs(query: Annotated[_JobsQuery, Query()], services: ServicesDep) -> Page[Job]:
    """Newest first."""
    return services.jobs.page(query, query.status)


@router.get("/{id}", responses=problems(404))
async def get_job(id: str, services: ServicesDep, wait: Wait = 0) -> Job:
    """The job as it stands, or with `wait`, as it ends."""
    return await services.watcher.wait(id, wait)


def _existing(id: str, services: ServicesDep) -> Job:
    """Looked up before the stream starts, while a 404 can still be sent."""
    return services.jobs.get(id)


@router.get("/{id}/events", response_class=EventSourceResponse, responses=problems(404))
async def follow_job(job: Annotated[Job, Depends(_existing)], services: ServicesDep) -> AsyncIterator[Job]:
    """Server-sent events, each the whole job as JSON: one now, one after every change, and the last when it ends."""
    async for state in services.watcher.follow(job.id):
        yield state


@router.post("/{id}/cancel", responses=problems(404, 409))
def cancel_job(id: str, services: ServicesDep) -> Job:
    """Stop a job that is queued or running. Nothing of it is published."""
    return services.jobs.cancel(id)


@router.get(
    "/{id}/result",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES}}, **problems(404, 409)},
)
def get_result(
    id: str, services: ServicesDep, accept: Annotated[str, Header(include_in_schema=False)] = ""
) -> StreamingResponse:
    """The answers of a `predict` job, in the order of its rows: as CSV, unless `Accept` names another table format."""
    media_type = negotiate(accept, MEDIA_TYPES)
    return StreamingResponse(
        stream_result(services.files, services.jobs.result_file(id), media_type), 200, None, media_type
    )


@router.delete("/{id}/result", status_code=204, responses=problems(404, 409))
def delete_result(id: str, services: ServicesDep) -> None:
    """Free the space that a `predict` job's answers take. The job stays on record."""
    services.jobs.delete_result(id, services.files)
