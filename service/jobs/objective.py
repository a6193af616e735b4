"""What a label column means: the objective, if none was named, and the classes."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import LabelError
from engine.params import MAX_OUTPUTS, CommonParams
from service.models.labelled import is_number
from service.tables.errors import quote_some
from service.tables.labels import Class, sorted_classes

_MOST_WHOLE_NUMBERS_LIKE_CLASSES = 30
_GLIMPSE = 4 * MAX_OUTPUTS


def choose_objective(
    params: CommonParams, chunks: Iterable[pa.ChunkedArray], has_groups: bool
) -> tuple[dict[str, Any], list[Class] | None, list[str]]:
    """The parameters to fill in, the classes of a classifier, and warnings. No label may be missing."""
    label = _distinct(chunks)
    objective = params.objective if "objective" in params.model_fields_set else None
    if objective is None and has_groups:
        return {"objective": "rank:ndcg"}, None, []
    if objective is None and params.num_class is None and (is_number(label) or pa.types.is_timestamp(label.type)):
        values = _few_values(label, _MOST_WHOLE_NUMBERS_LIKE_CLASSES)
        if len(values) != 2:
            return {"objective": "reg:squarederror"}, None, _doubts_about_regression(values)
    if objective is not None and not objective.startswith(("binary:", "multi:")):
        return {}, None, []
    if objective is not None and objective.startswith("binary:") and _lies_within(label, 0, 1):
        return {}, [0, 1], []

    classes = _few_values(label, MAX_OUTPUTS)
    if not classes:
        raise LabelError(
            f"The label has more than {MAX_OUTPUTS:,} distinct values, too many for classes. "
            "Choose another `label`, or if it holds numbers, a regression objective."
        )
    if params.num_class and params.num_class != len(classes):
        if not (is_number(label) and set(classes) <= set(range(params.num_class))):
            raise LabelError(f"`num_class` is {params.num_class}, but {_having(classes)}. Leave `num_class` out.")
        classes = list(range(params.num_class))
    if len(classes) < 2:
        raise LabelError(f"There is nothing to tell apart: {_having(classes)}. Add rows of another class.")
    objective = objective or ("binary:logistic" if len(classes) == 2 else "multi:softprob")
    if objective.startswith("multi:"):
        return {"objective": objective, "num_class": len(classes)}, classes, []
    if len(classes) > 2:
        raise LabelError(f"`{objective}` needs two classes, but {_having(classes)}. Use `multi:softprob`.")
    return {"objective": objective}, classes, []


def _distinct(chunks: Iterable[pa.ChunkedArray]) -> pa.ChunkedArray:
    """The distinct labels, or some of them if they are too many for classes. The first rows usually settle that."""
    found: list[pa.Array] = []
    for part in (part for chunk in chunks for part in (chunk[:_GLIMPSE], chunk[_GLIMPSE:])):
        found = [pc.unique(pa.chunked_array([*found, *part.chunks], part.type))]
        if len(found[0]) > MAX_OUTPUTS:
            break
    return pa.chunked_array(found)


def _few_values(label: pa.ChunkedArray, most: int) -> list[Class]:
    return sorted_classes(label) if len(label) <= most else []


def _lies_within(label: pa.ChunkedArray, low: int, high: int) -> bool:
    if not is_number(label):
        return False
    extremes = pc.min_max(label).as_py()
    return bool(low <= extremes["min"] and extremes["max"] <= high)


def _doubts_about_regression(values: list[Class]) -> list[str]:
    if len(values) < 3 or not all(isinstance(value, int) for value in values):
        return []
    return [
        f"The label holds only {len(values)} whole numbers and was taken as a quantity. "
        "If they are classes, set `objective` to `multi:softprob`."
    ]


def _having(classes: list[Class]) -> str:
    return f"the label has {len(classes)} ({quote_some(classes)})"
