"""Labels, weights and margins from stored columns. Every row must have one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Float32s
from service.tables.categories import Dictionary, category_name
from service.tables.cells import BOOLEAN_WORDS, Cells
from service.tables.errors import CellError, Place, by_row, quote, quote_some
from service.tables.typed import as_text, column_type

Class = str | int | float | bool


def sorted_classes(column: pa.ChunkedArray) -> list[Class]:
    """The distinct labels as JSON values. Whole numbers are integers, however the file wrote them."""
    refuse_missing([column], "label")
    distinct = pc.unique(column)
    if column_type(column.type) in ("categorical", "datetime"):
        return sorted({category_name(text) for text in as_text(distinct).to_pylist()})
    values: list[Any] = distinct.to_pylist()
    if pa.types.is_floating(column.type):
        values = [float(text) for text in as_text(distinct).to_pylist()]
        values = [int(value) if value.is_integer() and abs(value) < 2**63 else value for value in values]
    return sorted(set(values))


def encode_classes(column: pa.ChunkedArray, classes: Sequence[Class], place: Place = by_row) -> Float32s:
    """Each row's position in `classes`."""
    refuse_missing([column], "label", place)
    dictionary = Dictionary([str(label).lower() if isinstance(label, bool) else str(label) for label in classes])
    truths = {BOOLEAN_WORDS.get(name.lower()): code for name, code in dictionary.codes.items()}
    distinct = pc.unique(column)
    indices = np.asarray(pc.index_in(column, distinct))
    codes = []
    for entry, text in enumerate(as_text(distinct).to_pylist()):
        code = dictionary.find(text)
        if code is None and len(classes) == 2 and truths.keys() == {False, True}:  # Yes in one file, yes in another
            code = truths.get(BOOLEAN_WORDS.get(text.lower()))
        if code is None:
            raise CellError(
                f"The label in {place(int(np.argmax(indices == entry)))} is {quote(text)}, which is not one of the "
                f"model's classes: {quote_some(classes, 10)}. Correct or remove the row."
            )
        codes.append(code)
    return np.array(codes, np.float32)[indices]  # type: ignore[no-any-return]


def encode_numbers(column: pa.ChunkedArray, role: str, place: Place = by_row) -> Float32s:
    """A numeric `label`, `weight` or `base_margin` column. Booleans count as 0 and 1."""
    refuse_missing([column], role, place)
    if column_type(column.type) in ("categorical", "datetime"):
        cells = Cells(role, as_text(column.combine_chunks()), place)
        try:
            values = pa.array(cells.numbers(None), from_pandas=True)
        except CellError as error:
            try:
                values = cells.booleans()
            except CellError:
                raise CellError(f"The {role} must be numeric. {error}") from None
        column = pa.chunked_array([values])
        refuse_missing([column], role, place)
    numbers: Float32s = np.asarray(column.cast(pa.float64(), safe=False)).astype(np.float32)
    if role == "weight" and (numbers < 0).any():
        row = int(np.argmax(numbers < 0))
        raise CellError(f"The weight in {place(row)} is {numbers[row]:g}. Weights cannot be negative.")
    return numbers


def refuse_missing(chunks: Iterable[pa.ChunkedArray], role: str, place: Place = by_row) -> None:
    n_missing = first = 0
    for chunk in chunks:
        if not n_missing:
            first += pc.index(pc.is_null(chunk), True).as_py() if chunk.null_count else len(chunk)
        n_missing += chunk.null_count
    if n_missing:
        raise CellError(
            f"The {role} is missing in {n_missing:,} of the rows, first in {place(first)}. "
            "Fill it in, or remove those rows."
        )
