"""/v1/models/{ref}/predict. Small requests are answered before they get here: see shortcut.py."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from service import examples
from service.bodies import FILE_BODY, receive_file
from service.inference.replies import JSON, Wanted, as_response, negotiate
from service.inference.schemas import Prediction, PredictOptions, Rows
from service.models.routes import Ref
from service.routing import ServicesDep, make_router, problems
from service.tables.replies import MEDIA_TYPES

router = make_router("/v1/models", "Prediction")

_CONTENT: dict[str, Any] = {
    JSON: {"schema": Rows.model_json_schema(), "examples": examples.ROWS},
    "text/csv": {"schema": {"type": "string"}, "examples": examples.ROWS_AS_CSV},
    **FILE_BODY,
}


@router.post(
    "/{ref}/predict",
    response_model=Prediction,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES}}, **problems(404, 413, 503)},
    openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
)
async def predict(
    ref: Ref, options: Annotated[PredictOptions, Query()], request: Request, services: ServicesDep
) -> Response:
    """Score JSON rows, or a file in any dataset format. `Accept` chooses between JSON and a table."""
    settings = services.settings
    version, bundle = await services.catalog.get(ref)
    media_type = negotiate(request.headers.get("accept", ""))
    wanted = Wanted(version.model, bundle, options.output, media_type, settings.max_reply_values)
    async with receive_file(request, services.files, settings) as upload:
        reply = await services.offload(lambda: wanted.reply_to_file(upload.path, upload.options(options), settings))
    return as_response(reply)
