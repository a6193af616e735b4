"""/v1/models"""

from typing import Annotated, Literal

from anyio import to_thread
from fastapi import Body, Path, Query, Request, Response

from service import examples
from service.bodies import FILE_BODY, receive_file
from service.idempotency import IdempotencyKey, Receipt
from service.models.bundle import Bundle
from service.models.coefficients import describe_coefficients
from service.models.evaluation import evaluate
from service.models.references import AliasName, ModelName
from service.models.schemas import (
    AliasTarget,
    Evaluation,
    EvaluationRequest,
    ModelDescription,
    ModelFeature,
    ModelVersion,
)
from service.paging import Page, PageQuery
from service.routing import ServicesDep, make_router, problems
from service.tables.errors import LimitError
from service.tables.schema import Feature

router = make_router("/v1/models", "Models")

_MOST_FEATURES_LISTED = 100_000  # one LIBSVM index can make millions
_MOST_CATEGORIES_LISTED = 200

Ref = Annotated[
    str,
    Path(
        description="`name@3`, `name@alias`, or `name`: the alias `production` if it is set, else the newest version.",
        openapi_examples=examples.REFERENCE,
    ),
]
Name = Annotated[ModelName, Path(openapi_examples=examples.REFERENCE)]
Alias = Annotated[AliasName, Path(openapi_examples=examples.ALIAS_NAME)]


class _ModelsQuery(PageQuery):
    name: ModelName | None = None


@router.get("")
def list_models(query: Annotated[_ModelsQuery, Query()], services: ServicesDep) -> Page[ModelVersion]:
    """The versions of every model, or of one `name`, newest first."""
    return services.models.page(query, query.name)


@router.get("/{ref}", responses=problems(404, 503))
async def describe_model(
    ref: Ref,
    services: ServicesDep,
    categories: Annotated[bool, Query(description="Also list each feature's categories.")] = False,
) -> ModelDescription:
    """One version, with its features and their importance, and a linear model's coefficients."""

    def describe_feature(feature: Feature) -> ModelFeature:
        known = feature.categories[:_MOST_CATEGORIES_LISTED] if categories and feature.categories else None
        return ModelFeature(name=feature.name, type=feature.type, origin=feature.origin, categories=known)

    def describe() -> ModelDescription:
        schema = bundle.layout.features
        listed = map(schema.feature, range(min(schema.n_features, _MOST_FEATURES_LISTED)))
        return ModelDescription(
            **dict(version),
            **describe_coefficients(bundle.model, bundle.layout),
            n_features=schema.n_features,
            sparse=schema.sparse,
            features=list(map(describe_feature, listed)),
            importance=bundle.importance,
            diagnostics=bundle.diagnostics,
        )

    version = await to_thread.run_sync(services.models.get, ref)
    bundle = await services.catalog.load(version)
    return await to_thread.run_sync(describe)


@router.delete("/{ref}", status_code=204, responses=problems(404, 409))
def delete_model(ref: Ref, services: ServicesDep, every: Annotated[bool, Query(alias="all")] = False) -> None:
    """Delete `name@3`, unless a job or an alias needs it; or with `all=true`, a name's versions and aliases."""
    services.models.delete(ref, every)


@router.put("/{name}/aliases/{alias}", responses=problems(404))
def set_alias(
    name: Name,
    alias: Alias,
    target: Annotated[AliasTarget, Body(openapi_examples=examples.ALIAS)],
    services: ServicesDep,
) -> ModelVersion:
    """Promote or roll back, atomically."""
    return services.models.set_alias(name, alias, target.version)


@router.delete("/{name}/aliases/{alias}", status_code=204, responses=problems(404))
def delete_alias(name: Name, alias: Alias, services: ServicesDep) -> None:
    """The version stays."""
    services.models.delete_alias(name, alias)


@router.get(
    "/{ref}/export",
    response_class=Response,
    responses={200: {"content": {"application/json": {}, "application/octet-stream": {}}}, **problems(404, 503)},
)
async def export_model(ref: Ref, services: ServicesDep, format: Literal["native", "xgboost"] = "native") -> Response:
    """Our own file, which keeps everything, or XGBoost's JSON."""
    version, bundle = await services.catalog.get(ref)
    if format == "xgboost":
        content, media_type, suffix = await services.offload(bundle.as_xgboost), "application/json", "json"
    else:
        content, media_type, suffix = await services.offload(bundle.as_native), "application/octet-stream", "boostyard"
    disposition = f'attachment; filename="{version.name}-{version.version}.{suffix}"'
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})


@router.post(
    "/{name}/import",
    status_code=201,
    responses=problems(413, 503),
    openapi_extra={"requestBody": {"required": True, "content": FILE_BODY}},
)
async def import_model(name: Name, request: Request, services: ServicesDep, key: IdempotencyKey = None) -> ModelVersion:
    """Add a version from our own file or from XGBoost's JSON."""

    def check_and_store(receipt: Receipt | None) -> ModelVersion:
        if upload.path.stat().st_size > (limit := services.settings.max_model_bytes):
            raise LimitError.past("The size of the file", "max_model_bytes", limit, "Send a smaller model")
        bundle = Bundle.load(upload.path.read_bytes(), services.settings.max_features)
        return services.models.add_imported(name, bundle.as_native(), bundle.summary(), receipt)

    async with receive_file(request, services.files, services.settings) as upload:
        return await services.replies.once(
            key, [name, upload.path], ModelVersion, lambda receipt: services.offload(lambda: check_and_store(receipt))
        )


@router.post("/{ref}/evaluate", responses=problems(404, 503))
async def evaluate_model(
    ref: Ref, request: Annotated[EvaluationRequest, Body(openapi_examples=examples.EVALUATION)], services: ServicesDep
) -> Evaluation:
    """Metrics on labelled data, and on request a ROC curve and confusion matrix, or predicted against actual."""

    def score() -> Evaluation:
        dataset = services.datasets.get(request.dataset)
        table = services.files.table(dataset.id)
        return evaluate(version.model, bundle, dataset, table, request, services.settings.threads)

    version, bundle = await services.catalog.get(ref)
    return await services.offload(score)
