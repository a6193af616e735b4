"""From encoded rows to answers, and from answers to a reply. Every way to predict ends here."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from engine.arrays import Float32s
from engine.data.matrix import Matrix
from engine.learning import Model
from engine.threads import Team
from engine.tree.model import TreeModel
from service.errors import InvalidInputError, TooLargeError
from service.inference.schemas import Output
from service.models.bundle import Bundle

_MAX_TABLE_COLUMNS = 100_000
_VALUES_PER_PIECE = 1 << 15


class Answers(NamedTuple):
    """Rows come first in each array."""

    bundle: Bundle
    output: Output
    values: NDArray[Any]  # a classifier's prediction is the position of its class
    probabilities: Float32s | None

    def as_json(self, reference: str, warnings: list[str]) -> bytes:
        reply: dict[str, Any] = {"model": reference, "predictions": for_json(self.values)}
        if classes := self.bundle.layout.classes:
            reply["classes"] = classes
            if self.output == "prediction":
                reply["predictions"] = [classes[position] for position in self.values.tolist()]
            if self.probabilities is not None:
                reply["probabilities"] = for_json(self.probabilities)
        reply["warnings"] = warnings
        return dump_json(reply)

    def as_columns(self) -> dict[str, Any]:
        check_table_width(self.bundle, self.output)
        classes, names = self.bundle.layout.classes, list(self._column_names())
        if classes and self.output == "prediction":
            columns = {"prediction": pa.array(classes).take(self.values)}
        else:
            columns = dict(zip(names, self.values.reshape(-1, len(names)).T, strict=True))
        if classes and self.probabilities is not None:
            spelt = (str(label).lower() if isinstance(label, bool) else label for label in classes)
            columns |= zip((f"probability_{label}" for label in spelt), self.probabilities.T, strict=True)
        return columns

    def _column_names(self) -> Iterator[str]:
        if self.output == "leaf":
            yield from (f"tree_{tree}" for tree in range(self.values.shape[1]))
            return
        n_outputs = self.bundle.model.objective.n_outputs
        for suffix in [f"_{output}" for output in range(n_outputs)] if n_outputs > 1 else [""]:
            if self.output == "contributions":
                yield from (f"contribution{suffix}_{name}" for name in self.bundle.layout.features.names)
                yield f"bias{suffix}"
            else:
                yield f"prediction{suffix}"


def dump_json(document: Any) -> bytes:
    """NaN and the infinities become null."""
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def for_json(values: NDArray[Any]) -> Any:
    """A large array is written beforehand, in pieces, between which other threads get a turn."""
    if values.size <= _VALUES_PER_PIECE:
        return values
    pieces = np.array_split(values, min(len(values), values.size // _VALUES_PER_PIECE))
    return orjson.Fragment(b"[%b]" % b",".join([dump_json(piece)[1:-1] for piece in pieces]))


def answer(bundle: Bundle, inputs: Matrix, output: Output, team: Team, first_row: int = 0) -> Answers:
    model, classes = bundle.model, bundle.layout.classes
    features, base_margins = bundle.layout.separate(inputs, first_row)
    margins = model.margins(features, base_margins, team)
    values: NDArray[Any]
    if output == "prediction" and classes:
        values = margins.argmax(axis=0) if len(margins) > 1 else (margins[0] > 0).view(np.uint8)
    elif output == "prediction":
        values = _rows_first(model.objective.transform(margins))
    elif output == "margin":
        values = _rows_first(margins)
    elif output == "leaf":
        values = _trees(model).leaves(features, team)
    else:
        values = model.contributions(features, base_margins, team)
        values = np.ascontiguousarray(values if len(margins) > 1 else values[:, 0])
    if not (finite := np.isfinite(margins.T if values.dtype.kind != "f" else values)).all():
        row = first_row + np.argwhere(~finite)[0, 0] + 1
        raise InvalidInputError(f"The answer for row {row} overflows. Check that row for a huge value.")
    probabilities = model.objective.probabilities(margins)
    return Answers(bundle, output, values, None if probabilities is None else _rows_first(probabilities))


def _trees(model: Model) -> TreeModel:
    if not isinstance(model, TreeModel):
        raise InvalidInputError(
            f"Only trees have leaves, and this is a `{model.params.booster}` model. "
            "Set `output` to prediction, margin or contributions."
        )
    return model


def _rows_first(values: Float32s) -> Float32s:
    return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)


def values_per_row(bundle: Bundle, output: Output) -> int:
    model = bundle.model
    if output == "leaf":
        return _trees(model).forest.n_trees + model.objective.n_outputs
    return model.objective.n_outputs * (model.n_features + 1 if output == "contributions" else 1)


def check_table_width(bundle: Bundle, output: Output) -> None:
    if (width := values_per_row(bundle, output)) > _MAX_TABLE_COLUMNS:
        raise TooLargeError(
            f"A table of this output would have {width:,} columns, and the limit is {_MAX_TABLE_COLUMNS:,}. "
            "Ask the predict route for JSON, a few rows at a time."
        )
