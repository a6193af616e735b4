"""/v2, the Open Inference Protocol. Small `infer` requests are answered before they get here: see shortcut.py."""

from importlib.metadata import version as release_of
from typing import Annotated, Any

import numpy as np
from anyio import to_thread
from fastapi import APIRouter, Depends, Path, Request, Response

from engine.threads import SOLO, Team
from service import examples
from service.bodies import receive_file
from service.inference.answers import answer
from service.inference.protocol import InferRequest, listed_parameters, output_tensors
from service.inference.protocol_schemas import (
    INFER_BODY,
    Failure,
    InferReply,
    ModelMetadata,
    ModelReadiness,
    ServerMetadata,
    TensorMetadata,
)
from service.inference.replies import JSON, as_response
from service.inference.tensors import datatype_of
from service.models.bundle import Bundle
from service.routing import NEEDS_KEY, ServicesDep
from service.tables.errors import LimitError
from service.tables.schema import Feature

_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "The request cannot be carried out as it stands."},
    503: {"model": Failure, "description": "Too busy, or still starting. Try again after `Retry-After` seconds."},
}
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_MOST_INPUTS_LISTED = 20_000

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"], dependencies=[NEEDS_KEY], responses=_FAILURES)


async def _reference(request: Request, name: Annotated[str, Path(openapi_examples=examples.REFERENCE)]) -> str:
    return f"{name}@{version}" if (version := request.path_params.get("version")) else name


async def _version(version: Annotated[str, Path(description="A number or an alias.")]) -> None:
    """Declares the parameter that `_reference` reads."""


Ref = Annotated[str, Depends(_reference)]
_MODEL, _VERSION, _VERSIONED = "/models/{name}", "/models/{name}/versions/{version}", [Depends(_version)]


@router.get("")
async def server_metadata() -> ServerMetadata:
    """The server's name, release and extensions."""
    return ServerMetadata(name="boostyard", version=release_of("boostyard"), extensions=["binary_tensor_data"])


@router.get(_VERSION, name="version_metadata", dependencies=_VERSIONED)
@router.get(_MODEL)
async def model_metadata(ref: Ref, services: ServicesDep) -> ModelMetadata:
    """The inputs and outputs of the version that would answer."""

    def describe() -> ModelMetadata:
        no_rows = np.empty((0, bundle.layout.inputs.n_features), np.float32)
        return ModelMetadata(
            name=version.name,
            versions=[str(number) for number in services.models.numbers(version.name)],
            platform=f"boostyard_{bundle.model.params.booster}",
            inputs=_inputs(bundle),
            outputs=[
                TensorMetadata(name=name, datatype=datatype_of(values), shape=[-1, *values.shape[1:]])
                for name, values in output_tensors(answer(bundle, no_rows, "prediction", SOLO)).items()
            ],
            parameters=listed_parameters(classes=bundle.layout.classes),
        )

    version, bundle = await services.catalog.get(ref)
    return await to_thread.run_sync(describe)


def _inputs(bundle: Bundle) -> list[TensorMetadata]:
    schema = bundle.layout.inputs
    if schema.n_indexed or schema.n_features > _MOST_INPUTS_LISTED:
        return [TensorMetadata(name="input", datatype="FP32", shape=[-1, schema.n_features])]
    return [TensorMetadata(name=feature.name, datatype=_datatype(feature), shape=[-1]) for feature in schema.features]


def _datatype(feature: Feature) -> str:
    if feature.categories is not None or feature.type == "datetime":
        return "BYTES"
    return "BOOL" if feature.type == "boolean" else "FP32"


@router.get(f"{_VERSION}/ready", name="check_version_ready", dependencies=_VERSIONED)
@router.get(f"{_MODEL}/ready")
async def check_model_ready(ref: Ref, services: ServicesDep) -> ModelReadiness:
    """Loads the model. One that cannot be loaded answers with its own error."""
    services.check_warm()
    version, _ = await services.catalog.get(ref)
    return ModelReadiness(name=version.name, ready=True)


def _infer_route(**json: Any) -> dict[str, Any]:
    content = {JSON: {"schema": INFER_BODY, **json}, **_BINARY}
    return {
        "response_model": InferReply,
        "responses": {200: {"content": _BINARY}},
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


@router.post(f"{_VERSION}/infer", name="infer_with_version", dependencies=_VERSIONED, **_infer_route())
@router.post(f"{_MODEL}/infer", **_infer_route(examples=examples.TENSORS))
async def infer(ref: Ref, request: Request, services: ServicesDep) -> Response:
    """Score one tensor of [rows, features], or one named tensor for each feature, as JSON or as binary data."""
    settings = services.settings
    version, bundle = await services.catalog.get(ref)

    def read_and_score() -> Response:
        if upload.path.stat().st_size > (limit := settings.max_document_bytes):
            raise LimitError.past("The size of the body", "max_document_bytes", limit, "Send fewer rows")
        asked = InferRequest(upload.path.read_bytes(), dict(request.scope["headers"]), request.scope["query_string"])
        with Team(settings.threads) as team:
            return as_response(asked.reply(version.model, bundle, settings.max_reply_values, team))

    async with receive_file(request, services.files, settings) as upload:
        return await services.offload(read_and_score)
