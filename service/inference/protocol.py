"""An `infer` request of the Open Inference Protocol, and its reply."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic_core import from_json

from engine.threads import SOLO, Team
from service.errors import InvalidInputError
from service.inference.answers import Answers, dump_json, for_json
from service.inference.replies import Reply, score
from service.inference.schemas import Output, Scoring
from service.inference.tensor_encoding import Inputs
from service.inference.tensors import as_bytes, datatype_of
from service.models.bundle import Bundle
from service.problems import validated
from service.tables.errors import quote, quote_some
from service.tables.long_json import LongArray, load_lazily

JSON_LENGTH = b"inference-header-content-length"

_DEFAULT_SCORING = Scoring()
_OPTIONS = tuple(Scoring.model_fields)


class InferRequest:
    def __init__(self, body: bytes, headers: Mapping[bytes, bytes], query: bytes) -> None:
        if query:
            raise InvalidInputError("This route takes no query. Put `output` and `absent` in the body's `parameters`.")
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise InvalidInputError("The body cannot be compressed. Send it without a Content-Encoding.")
        length = headers.get(JSON_LENGTH, b"%d" % len(body))
        if not (length.isdigit() and len(length) < 20 and (end := int(length)) <= len(body)):
            raise InvalidInputError("Inference-Header-Content-Length must be the length of the body's JSON, in bytes.")
        document = load_lazily(body[:end], _load)
        inputs = document.get("inputs") if type(document) is dict else None
        if not inputs or not isinstance(inputs, list | LongArray):
            raise InvalidInputError("The body must be a JSON object whose `inputs` is a list of at least one tensor.")
        self._id = document.get("id")
        if self._id is not None and type(self._id) is not str:
            raise InvalidInputError(f"`id` is {quote(self._id)}. Make it a string.")
        parameters = _parameters(document)
        options = parameters and {name: parameters[name] for name in _OPTIONS if name in parameters}
        self._scoring = validated(Scoring, options) if options else _DEFAULT_SCORING
        self._all_binary = parameters.get("binary_data_output") is True
        self._outputs = self._asked_for(outputs) if (outputs := document.get("outputs")) else {}
        self._inputs = Inputs(inputs, memoryview(body)[end:])
        self.n_rows = self._inputs.n_rows
        self.output: Output = self._scoring.output

    def _asked_for(self, outputs: Any) -> dict[str, bool]:
        """By name, whether an output is wanted in binary."""
        asked = {}
        for fields in outputs if type(outputs) is list else [None]:
            if type(fields) is not dict or type(fields.get("name")) is not str:
                raise InvalidInputError('`outputs` must be a list such as [{"name": "predictions"}].')
            parameters = _parameters(fields)
            if parameters.get("classification") or "shared_memory_region" in parameters:
                raise InvalidInputError("An output cannot have `classification` or shared memory. Leave them out.")
            asked[fields["name"]] = parameters.get("binary_data", self._all_binary) is True
        return asked

    def reply(self, reference: str, bundle: Bundle, max_values: int, team: Team = SOLO) -> Reply:
        inputs, warnings = self._inputs.encode(bundle.layout.inputs, self._scoring.absent == "missing")
        offered = output_tensors(score(reference, bundle, inputs, self.output, max_values, team))
        outputs, blocks = [], []
        for name, in_binary in (self._outputs or dict.fromkeys(offered, self._all_binary)).items():
            if (values := offered.get(name)) is None:
                raise InvalidInputError(f"The model has no output {quote(name)}. It has {quote_some(list(offered))}.")
            output: dict[str, Any] = {"name": name, "datatype": datatype_of(values), "shape": values.shape}
            if in_binary:
                blocks.append(as_bytes(values))
                output["parameters"] = {"binary_data_size": len(blocks[-1])}
            else:
                output["data"] = values.tolist() if values.dtype == object else for_json(values.ravel())
            outputs.append(output)

        model, _, version = reference.partition("@")
        document: dict[str, Any] = {"model_name": model, "model_version": version, "outputs": outputs}
        if self._id is not None:
            document["id"] = self._id
        if parameters := listed_parameters(classes=bundle.layout.classes, warnings=warnings):
            document["parameters"] = parameters
        body, headers = dump_json(document), [(b"content-type", b"application/json")]
        if blocks:
            headers = [(b"content-type", b"application/octet-stream"), (JSON_LENGTH, b"%d" % len(body))]
            body = b"".join([body, *blocks])
        return body, [*headers, (b"content-length", b"%d" % len(body))]


def output_tensors(answers: Answers) -> dict[str, NDArray[Any]]:
    predictions, classes = answers.values, answers.bundle.layout.classes
    if classes and answers.output == "prediction":
        predictions = _class_array(*classes).take(predictions)
    if classes and answers.probabilities is not None:
        return {"predictions": predictions, "probabilities": answers.probabilities}
    return {"predictions": predictions}


@lru_cache(maxsize=256, typed=True)
def _class_array(*classes: Any) -> NDArray[Any]:
    if all(isinstance(label, int | float) for label in classes):
        return np.array(classes, None if all(abs(label) < 2**63 for label in classes) else np.float64)
    return np.array([str(label) for label in classes], object)


def listed_parameters(**lists: list[Any] | None) -> dict[str, str]:
    """A parameter cannot be a list, so each is JSON text. Empty ones are left out."""
    return {name: orjson.dumps(values).decode() for name, values in lists.items() if values}


def _parameters(holder: dict[str, Any]) -> dict[str, Any]:
    parameters = holder.get("parameters") or {}
    if type(parameters) is not dict:
        raise InvalidInputError(f"`parameters` is {quote(parameters)}. Make it an object.")
    return parameters


def _load(text: bytes | bytearray) -> Any:
    """orjson is the faster, but does not read NaN, which is how the protocol's clients write a missing number."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    try:
        return from_json(text)
    except ValueError as failure:
        raise InvalidInputError(
            f"The body is not valid JSON: {failure}. If binary data follows it, set Inference-Header-Content-Length."
        ) from None
