"""Our own model file: safetensors, with one JSON document in its header."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import safetensors
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, ValidationError

from engine.errors import ModelFileError
from engine.formats.ffm import ffm_arrays, read_ffm
from engine.formats.linear import linear_arrays, read_linear
from engine.formats.validation import MAX_FEATURES, Arrays, check_width, checked_model, damaged, require, usable_params
from engine.learning import Model
from engine.params import TreeParams
from engine.tree.forest import Forest
from engine.tree.model import TreeModel

FORMAT_VERSION = 1
_HEADER_KEY = "boostyard"


class _Versioned(BaseModel):
    """All that the header of every version has in common."""

    model_config = ConfigDict(strict=True)

    format_version: int


class _Header(_Versioned):
    learner: str
    n_features: int
    params: dict[str, Any]
    metadata: dict[str, Any]


class _Kind(NamedTuple):
    """How one learner's models are kept. The file flattens every array."""

    to_arrays: Callable[[Any], Arrays]
    read: Callable[[Any, int, Arrays], Model]  # from params, the number of features and arrays that it must check


def _tree_arrays(model: TreeModel) -> Arrays:
    return {"intercepts": model.intercepts, "round_starts": model.round_starts, **model.forest._asdict()}


def _read_trees(params: TreeParams, n_features: int, arrays: Arrays) -> TreeModel:
    require(arrays.keys() == {"intercepts", "round_starts", *Forest._fields}, "an array is missing or unknown")
    forest = Forest._make(arrays[name] for name in Forest._fields)
    return checked_model(params, n_features, arrays["intercepts"], forest, arrays["round_starts"])


KINDS = {
    "gbtree": _Kind(_tree_arrays, _read_trees),
    "gblinear": _Kind(linear_arrays, read_linear),
    "ffm": _Kind(ffm_arrays, read_ffm),
}


def dump_model(model: Model, metadata: dict[str, Any]) -> bytes:
    """The model as a file. `metadata` is the caller's own, and may be anything that JSON holds."""
    header = _Header(
        format_version=FORMAT_VERSION,
        learner=model.params.booster,
        n_features=int(model.n_features),
        params=model.params.model_dump(mode="json"),
        metadata=metadata,
    )
    arrays = KINDS[header.learner].to_arrays(model)
    # safetensors reads an array's memory as it lies, whatever its strides; `ravel` makes it contiguous.
    tensors = {name: array.ravel() for name, array in arrays.items()}
    return safetensors.numpy.save(tensors, {_HEADER_KEY: json.dumps(dict(header), separators=(",", ":"))})


def is_native(data: bytes) -> bool:
    """Whether a file starts as safetensors do: with the length of a JSON header, and then that header."""
    return data[4:9] == b"\0\0\0\0{"


def load_model(data: bytes, max_features: int = MAX_FEATURES) -> tuple[Model, dict[str, Any]]:
    """The model in a file from anywhere, checked in full, and the metadata saved with it."""
    header = _read_header(data)
    if header.learner not in KINDS:
        raise ModelFileError(f"The file holds a {header.learner!r} model, which this release cannot read. Upgrade it.")
    try:
        arrays = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise damaged(f"its arrays cannot be read ({error})") from None
    check_width(header.n_features, max_features)
    params, _ = usable_params(header.params)
    require(params.booster == header.learner, "its parameters are those of another learner")
    return KINDS[header.learner].read(params, header.n_features, arrays), header.metadata


def _read_header(data: bytes) -> _Header:
    try:
        text = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"][_HEADER_KEY]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ModelFileError("This is not a boostyard model file, or its start is damaged. Export it again.") from None
    try:
        version = _Versioned.model_validate_json(text).format_version
        if version != FORMAT_VERSION:
            raise ModelFileError(
                f"The model file has format version {version}, and this release reads version {FORMAT_VERSION}. "
                "Load it with the release that wrote it, or a later one."
            )
        return _Header.model_validate_json(text)
    except ValidationError as failure:
        raise damaged(f"its header cannot be read ({failure.errors()[0]['msg']})") from None
