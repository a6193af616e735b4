"""The documents of the Open Inference Protocol, as OpenAPI describes them."""

from typing import Any

from pydantic import BaseModel, Field

from service.inference.schemas import Scoring
from service.inference.tensors import DATATYPES


class Failure(BaseModel):
    error: str = Field(description="The cause and the remedy.")


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: str = Field(json_schema_extra={"enum": list(DATATYPES)})
    shape: list[int] = Field(description="Rows come first; -1 is any number of them.")


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: dict[str, str] = Field(description="A classifier's `classes`, as JSON text.")


class ModelReadiness(BaseModel):
    name: str
    ready: bool


class TensorData(TensorMetadata):
    data: list[Any] = Field([], description="Row by row. Left out if the values are sent as binary data.")
    parameters: dict[str, Any] = Field({}, description="`binary_data_size`, if they are.")


class InferReply(BaseModel):
    model_name: str
    model_version: str
    id: str = Field("", description="That of the request, if it had one.")
    outputs: list[TensorData]
    parameters: dict[str, str] = Field({}, description="`classes` and `warnings`, each as JSON text, if there are any.")


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


_OUTPUT = {
    "name": {"enum": ["predictions", "probabilities"]},
    "parameters": _object({"binary_data": {"type": "boolean"}}),
}

INFER_BODY = _object(
    {
        "id": {"type": "string"},
        "inputs": {"type": "array", "items": TensorData.model_json_schema()},
        "outputs": {"type": "array", "items": _object(_OUTPUT, "name")},
        "parameters": _object(Scoring.model_json_schema()["properties"] | {"binary_data_output": {"type": "boolean"}}),
    },
    "inputs",
)
