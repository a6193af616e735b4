"""Tensors of the Open Inference Protocol, as JSON or in its binary extension."""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.errors import InvalidInputError
from service.tables.errors import quote
from service.tables.long_json import LongArray

_LENGTH = struct.Struct("<I")
_STRINGS_PER_PIECE = 1 << 15
_ONE_CELL = [1], [1, 1]


class _Datatype(NamedTuple):
    code: str  # of one element, as both struct and numpy spell it
    in_json: frozenset[type]
    in_arrow: Any


def _datatype(code: str, in_arrow: Any, *in_json: type) -> _Datatype:
    return _Datatype(code, frozenset({*in_json, type(None)}), in_arrow)


DATATYPES = {
    "BOOL": _datatype("?", pa.bool_(), bool),
    **{f"INT{8 << size}": _datatype(code, pa.int64(), int) for size, code in enumerate("bhiq")},
    **{f"UINT{8 << size}": _datatype(code, pa.uint64(), int) for size, code in enumerate("BHIQ")},
    **{f"FP{16 << size}": _datatype(code, pa.float64(), float, int) for size, code in enumerate("efd")},
    "BYTES": _datatype("", pa.string(), str),
}
_OF_ARRAY = {np.dtype(datatype.code): name for name, datatype in DATATYPES.items() if datatype.code}
_ELEMENTS = {datatype.code: struct.Struct(f"<{datatype.code}") for datatype in DATATYPES.values()}


class Tensor(NamedTuple):
    name: str
    datatype: str
    shape: list[int]
    values: Any  # flat, row by row: a list, or an array of numpy or Arrow


def read_one_row(described: Iterable[Any], binary: memoryview) -> dict[str, Any] | None:
    """Tensors of one value each, by name, in a fraction of the time. None leaves all else to `read_tensors`."""
    row, taken = {}, 0
    try:
        for fields in described:
            name, (code, in_json, _) = fields["name"], DATATYPES[fields["datatype"]]
            if fields["shape"] not in _ONE_CELL or name in row or type(name) is not str:
                return None
            if "parameters" not in fields or "binary_data_size" not in fields["parameters"]:
                [value] = data = fields["data"]
                if type(data) is not list or type(value) not in in_json:
                    return None
                if code and value is not None:
                    _ELEMENTS[code].pack(value)
            else:
                size = fields["parameters"]["binary_data_size"]
                cell = binary[taken : (taken := taken + size)]
                [value] = _ELEMENTS[code].unpack(cell) if code else next(_strings(cell))
                if "data" in fields or size <= 0 or (code == "?" and cell[0] > 1):
                    return None
            row[name] = value
    except (KeyError, TypeError, ValueError, OverflowError, struct.error, _UnfitError):
        return None
    return row if taken == len(binary) else None


def read_tensors(described: Iterable[Any], binary: memoryview) -> list[Tensor]:
    """`binary` is what follows the JSON: the data of those tensors that give a `binary_data_size`, in order."""
    tensors, taken = [], 0
    for fields in described:
        if type(fields) is not dict or type(name := fields.get("name")) is not str:
            raise InvalidInputError("Each of `inputs` must be an object with `name`, `shape`, `datatype` and `data`.")
        try:
            datatype, shape = _declared(fields.get("datatype"), fields.get("shape"))
            parameters = fields.get("parameters")
            if type(parameters) is dict and (size := parameters.get("binary_data_size")) is not None:
                if type(size) is not int or not 0 <= size <= len(binary) - taken or "data" in fields:
                    raise _UnfitError(
                        f"has a `binary_data_size` of {quote(size)}, and {len(binary) - taken:,} bytes are left. "
                        "Send its bytes after the JSON, with Inference-Header-Content-Length and without `data`"
                    )
                values = _from_bytes(binary[taken : (taken := taken + size)], datatype)
            else:
                values = _from_json(fields.get("data"), datatype, shape)
            if len(values) != prod(shape):
                raise _UnfitError(f"has {len(values):,} values, but the shape {shape}. Correct one or the other")
        except _UnfitError as failure:
            raise InvalidInputError(f"The input {quote(name)} {failure}.") from None
        tensors.append(Tensor(name, datatype, shape, values))
    if taken < len(binary):
        raise InvalidInputError(f"{len(binary) - taken:,} bytes belong to no input. Check each `binary_data_size`.")
    return tensors


class _UnfitError(Exception):
    """The rest of a sentence about an input."""


def _declared(datatype: Any, shape: Any) -> tuple[str, list[int]]:
    if type(datatype) is not str or datatype not in DATATYPES:
        raise _UnfitError(f"has the `datatype` {quote(datatype)}. Use one of {', '.join(DATATYPES)}")
    if not (
        type(shape) is list
        and 1 <= len(shape) <= 2
        and type(shape[0]) is type(shape[-1]) is int
        and 0 <= min(shape) <= max(shape) < 2**63
    ):
        raise _UnfitError("needs a `shape` of whole numbers: [rows] for one column, or [rows, features] for all")
    return datatype, shape


def _from_json(data: Any, datatype: str, shape: list[int]) -> Any:
    if type(data) is list:
        return _checked(data, datatype, shape)
    if isinstance(data, LongArray):
        return _joined((_checked(piece, datatype, shape) for piece in data.pieces()), datatype)
    raise _UnfitError("has no values. Give `data` as a list, or a `binary_data_size`")


def _checked(values: list[Any], datatype: str, shape: list[int]) -> list[Any]:
    if values and type(values[0]) is list and len(shape) == 2:
        if any(type(row) is not list or len(row) != shape[1] for row in values):
            raise _UnfitError(f"has the shape {shape}, so each list in its `data` must have {shape[1]:,} values")
        values = list(chain.from_iterable(values))
    if not _fit(values, datatype):
        wrong = next(value for value in values if not _fit([value], datatype))
        raise _UnfitError(f"holds {quote(wrong)}, which is not {datatype}. Correct the value or the `datatype`")
    return values


def _fit(values: list[Any], datatype: str) -> bool:
    code, in_json, _ = DATATYPES[datatype]
    if not in_json.issuperset(map(type, values)):
        return False
    if code:
        present = [value for value in values if value is not None] if None in values else values
        try:
            struct.pack(f"<{len(present)}{code}", *present)
        except (struct.error, OverflowError):
            return False
    return True


def _from_bytes(data: memoryview, datatype: str) -> Any:
    if datatype == "BYTES":
        pieces = _strings(data)
        return _joined(pieces, datatype) if len(data) >= _STRINGS_PER_PIECE * _LENGTH.size else next(pieces)
    try:
        values = np.frombuffer(data, f"<{DATATYPES[datatype].code}")
    except ValueError:
        raise _UnfitError(f"has {len(data):,} bytes, which is no whole number of {datatype} values") from None
    if datatype == "BOOL" and values.view(np.uint8).max(initial=0) > 1:
        raise _UnfitError("holds a byte other than 0 and 1, which is not BOOL. Correct the value or the `datatype`")
    return values


def _strings(data: memoryview) -> Iterator[list[str]]:
    piece, end, size = [], 0, len(data)
    while end < size:
        start = end + _LENGTH.size
        if start > size or (end := start + _LENGTH.unpack_from(data, end)[0]) > size:
            raise _UnfitError("ends within a string. Put each string's length before it, in 4 little-endian bytes")
        try:
            piece.append(str(data[start:end], "utf-8"))
        except UnicodeDecodeError:
            raise _UnfitError(f"holds {quote(bytes(data[start:end]))}, which is not UTF-8. Encode it so") from None
        if len(piece) == _STRINGS_PER_PIECE:
            yield piece
            piece = []
    yield piece


def _joined(pieces: Iterable[list[Any]], datatype: str) -> pa.Array:
    """Many values never become Python objects all at once, which would hold up every other thread."""
    return pa.chunked_array(
        [as_arrow(piece, datatype) for piece in pieces], DATATYPES[datatype].in_arrow
    ).combine_chunks()


def as_arrow(values: Any, datatype: str) -> pa.Array:
    """Numbers from JSON keep every digit, as they do under /v1."""
    if type(values) is not list:
        return values if isinstance(values, pa.Array) else pa.array(values)
    if datatype.startswith("FP"):
        return pa.array(np.array(values, np.float64))
    return pa.array(values, DATATYPES[datatype].in_arrow)


def datatype_of(values: NDArray[Any]) -> str:
    return "BYTES" if values.dtype == object else _OF_ARRAY[values.dtype]


def as_bytes(values: NDArray[Any]) -> bytes:
    if values.dtype != object:
        return values.tobytes()
    spelt = {text: _LENGTH.pack(len(encoded := text.encode())) + encoded for text in set(values)}
    return b"".join([spelt[text] for text in values])
