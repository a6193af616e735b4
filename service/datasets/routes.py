"""/v1/datasets"""

from typing import Annotated, Any

from fastapi import Query, Request

from service import examples
from service.bodies import FILE_BODY, receive_file
from service.datasets.schemas import Dataset, Preview, UploadOptions
from service.files import dataset_file
from service.idempotency import IdempotencyKey, Receipt
from service.paging import Page, PageQuery
from service.routing import ServicesDep, make_router, problems
from service.tables.ingest import ingest
from service.tables.stored import preview

router = make_router("/v1/datasets", "Datasets")

_CONTENT: dict[str, Any] = {"text/csv": {"schema": {"type": "string"}, "examples": examples.TABLE}, **FILE_BODY}


@router.post(
    "",
    status_code=201,
    responses=problems(413, 503),
    openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
)
async def upload_dataset(
    options: Annotated[UploadOptions, Query()], request: Request, services: ServicesDep, key: IdempotencyKey = None
) -> Dataset:
    """Store a table, sent as the raw body or as the multipart field `file`."""

    def read_and_store(receipt: Receipt | None) -> Dataset:
        with services.files.scratch_file() as table:
            summary = ingest(upload.path, table, upload.options(options), services.settings)
            return services.datasets.add(options.name or upload.filename, table, summary, receipt)

    async with receive_file(request, services.files, services.settings) as upload:
        sent = [options, upload.content_type, upload.filename, upload.path]
        return await services.replies.once(
            key, sent, Dataset, lambda receipt: services.offload(lambda: read_and_store(receipt))
        )


@router.get("")
def list_datasets(query: Annotated[PageQuery, Query()], services: ServicesDep) -> Page[Dataset]:
    """Newest first."""
    return services.datasets.page(query)


@router.get("/{id}", responses=problems(404))
def get_dataset(id: str, services: ServicesDep) -> Dataset:
    """The columns, their statistics, and how the file was read."""
    return services.datasets.get(id)


@router.get("/{id}/preview", responses=problems(404))
def preview_dataset(id: str, services: ServicesDep, rows: Annotated[int, Query(ge=1, le=1000)] = 20) -> Preview:
    """The first rows, as they were understood."""
    with services.files.local(dataset_file(services.datasets.get(id).id)) as path:
        return Preview(rows=preview(path, rows))


@router.delete("/{id}", status_code=204, responses=problems(404, 409))
def delete_dataset(id: str, services: ServicesDep) -> None:
    """Refused while a job needs it. Models that were trained on it go on working."""
    services.datasets.delete(id)
