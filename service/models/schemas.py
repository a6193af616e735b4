"""What a client says of a model, and is told."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from engine.learners import LEARNERS
from service.models.diagnostics import Diagnostics
from service.tables.labels import Class
from service.tables.options import ColumnType

# Documented as the engine declares them, but checked only once a job has filled in its objective.
Params = Annotated[
    dict[str, Any],
    WithJsonSchema(
        {
            "description": "Those of one `booster`, under XGBoost's names, aliases and defaults. Others are refused.",
            "anyOf": [each.params.model_json_schema() | {"additionalProperties": True} for each in LEARNERS.values()],
        }
    ),
]
Scores = dict[str, dict[str, float | None]]
"""By "train" or "validation", then by metric. Null where a metric is undefined."""


def _if_any(description: str) -> Any:
    """A field that only some replies have. The others leave it out."""
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Roles(BaseModel):
    """The columns that are not features."""

    label: str | None = None
    weight: str | None = None
    group: str | None = None
    base_margin: str | None = None

    def columns(self) -> dict[str, str]:
        return {role: name for role in Roles.model_fields if (name := getattr(self, role)) is not None}


class ModelSummary(Roles):
    classes: list[Class] | None = Field(description="Sorted, in the label's own values. Null unless it classifies.")
    params: dict[str, Any]
    rounds: int
    metrics: Scores
    dataset: str | None = Field(None, description="What it was trained on. Null if it was imported.")
    job: str | None = None


class _Identity(BaseModel):
    model: str = Field(description="The reference that always means this version.", examples=["houses@1"])
    name: str
    version: int
    aliases: list[str]
    created_at: datetime


class ModelVersion(ModelSummary, _Identity):
    file: SkipJsonSchema[str] = Field(exclude=True)


class ModelFeature(BaseModel):
    name: str
    type: ColumnType
    origin: datetime | None = _if_any("The model sees a datetime as the seconds since this.")
    categories: list[str] | None = _if_any("On request: the first 200 that the model knows.")


class Importance(BaseModel, extra="forbid"):
    """The measures that this kind of model has, each by feature, largest first. Unused features are left out."""

    gain: dict[str, float] | None = _if_any("Trees: the gain of the feature's splits, summed.")
    cover: dict[str, float] | None = _if_any("Trees: the hessians of the rows that reach them, summed.")
    count: dict[str, int] | None = _if_any("Trees: how many they are.")
    effect: dict[str, float] | None = _if_any("Linear: the standard deviation of the feature's contribution.")
    weight: dict[str, float] | None = _if_any("The absolute weights of the feature, summed.")
    factors: dict[str, float] | None = _if_any("FFM: the lengths of the feature's factors, summed over its rows.")


class ModelDescription(ModelVersion):
    n_features: int
    sparse: bool = Field(description="Whether it was trained on a LIBSVM or libffm file.")
    features: list[ModelFeature] = Field(description="In the order of a row sent as an array; the first 100,000.")
    importance: Importance
    diagnostics: Diagnostics | None = Field(
        description="Measured on rows held out in training. Null if none were scored."
    )
    intercept: float | list[float] | None = _if_any("`gblinear`: a number, or one for each of more than two classes.")
    coefficients: dict[str, float | list[float]] | None = _if_any(
        "`gblinear`: by column, or by `column=category`, in the units of the input. "
        "Beyond 2,000,000 numbers the zeros are left out, and if that is not enough, the whole field."
    )


class AliasTarget(BaseModel, extra="forbid"):
    version: int = Field(ge=1, lt=2**31, strict=True)


class EvaluationRequest(BaseModel, extra="forbid"):
    dataset: str = Field(description="The id of a dataset with labels.")
    label: str | None = Field(None, description="Default: the column that the model was trained to predict.")
    weight: str | None = Field(None, description="Default: the model's own weight column. Null is no weights.")
    group: str | None = Field(None, description="Default: the model's own group column.")
    eval_metric: list[str] | str | None = Field(None, description="Default: the model's own metrics.")
    diagnostics: bool = Field(False, strict=True, description="Also return what charts need.")


class Evaluation(BaseModel):
    model: str
    dataset: str
    rows: int
    metrics: dict[str, float | None]
    diagnostics: Diagnostics | None = _if_any("If they were asked for.")
    warnings: list[str]
