"""What a client asks of a prediction, and is told."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from service.tables.labels import Class
from service.tables.options import ReadOptions

Output = Literal["prediction", "margin", "leaf", "contributions"]


class Scoring(BaseModel, extra="forbid"):
    output: Output = Field("prediction", description="What goes into `predictions`.")
    absent: Literal["refuse", "missing"] = Field("refuse", description="What to make of a feature that is not sent.")


class PredictOptions(ReadOptions, Scoring):
    pass


class Rows(BaseModel):
    rows: list[dict[str, Any] | list[Any]] = Field(description="Objects by column name, or arrays in feature order.")


class Prediction(BaseModel):
    model: str = Field(description="The version that answered.", examples=["houses@1"])
    predictions: list[Any] = Field(description="One entry per row.", examples=[[300.0]])
    classes: list[Class] = Field([], description="Of a classifier only.")
    probabilities: list[list[float]] = Field([], description="Of a classifier: per row, in the order of `classes`.")
    warnings: list[str]
