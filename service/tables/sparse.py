"""LIBSVM (`label qid:Q index:value ...`) and libffm (`label field:index:value ...`) text."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Float32s, Float64s, Int32s, Int64s, UInt8s
from engine.jit import as_int64, index, inline, kernel
from service.tables.errors import CellError, LimitError, UnreadableFileError, quote
from service.tables.numerals import BEYOND_FLOAT32, COMMA, CURRENCIES, DOUBTFUL_COMMA, NUMBER, PERCENT, parse_numeral
from service.tables.source import Block, Source, count_lines, in_order
from service.tables.spans import Spans, read_only_bytes
from service.tables.stored import FEATURES, FIELDS, LABEL, QID, VALUES

_LIBSVM, _FFM, _NAMED_FFM = range(3)
_DONE, _BAD_LABEL, _BAD_TOKEN, _BAD_VALUE, _BIG_INDEX, _NAME = range(6)
_FEED, _RETURN, _SPACE, _HASH, _COLON, _ZERO, _Q, _I, _D, _N, _A = b"\n\r #:0qidna"
_UNFIT = BEYOND_FLOAT32 | COMMA | DOUBTFUL_COMMA | PERCENT | sum(CURRENCIES)


class NamedTokensError(UnreadableFileError):
    """A libffm file has names where indices were expected."""


class _Parsed(NamedTuple):
    line_starts: Int32s  # (max_rows,) where each row is in the text
    labels: Float64s  # (max_rows,) NaN if absent
    qids: Int64s  # (max_rows,) -1 if absent
    row_ends: Int32s  # (max_rows + 1,) starts with 0
    fields: Int32s  # (max_entries,) for named tokens, where `field:name` starts in the text
    features: Int32s  # (max_entries,) and where it ends
    values: Float32s  # (max_entries,)


def read_sparse(source: Source, named: bool) -> Iterator[pa.RecordBatch]:
    """Batches in the stored form, but always with a `qid` column. A named feature is called `field:name`."""
    mode = _LIBSVM if source.format == "libsvm" else _NAMED_FFM if named else _FFM
    return in_order(partial(_read_block, block, mode, source.limits.max_feature_index) for block in source.blocks())


def _read_block(block: Block, mode: int, max_index: int) -> pa.RecordBatch:
    text = read_only_bytes(block.text)
    max_rows, max_entries = block.n_lines + 1, int(np.count_nonzero(text == _COLON))
    parsed = _Parsed(
        line_starts=np.empty(max_rows, np.int32),
        labels=np.empty(max_rows, np.float64),
        qids=np.empty(max_rows, np.int64),
        row_ends=np.zeros(max_rows + 1, np.int32),
        fields=np.empty(max_entries, np.int32),
        features=np.empty(max_entries, np.int32),
        values=np.empty(max_entries, np.float32),
    )
    status, at, n_rows, rising = _parse(text, mode, max_index, parsed)
    if status != _DONE:
        raise _fault(block, status, at, mode, max_index)
    ends = parsed.row_ends[: n_rows + 1]
    fields, features, values = parsed.fields[: ends[-1]], parsed.features[: ends[-1]], parsed.values[: ends[-1]]
    if mode == _LIBSVM and not rising:
        _refuse_repeats(block, parsed.line_starts, ends, features)
    lists = {FEATURES: pa.array(features), VALUES: pa.array(values)}
    if mode == _NAMED_FFM:
        lists[FEATURES] = Spans(text, fields, features).to_arrow()
        lists[FIELDS] = pc.list_element(pc.split_pattern(lists[FEATURES], ":", max_splits=1), 0)
    elif mode == _FFM:
        lists[FIELDS] = pa.array(fields)
    labels, qids = parsed.labels[:n_rows], parsed.qids[:n_rows]
    columns = {LABEL: pa.array(labels, mask=np.isnan(labels)), QID: pa.array(qids, mask=qids < 0)}
    return pa.record_batch(columns | {name: pa.ListArray.from_arrays(ends, flat) for name, flat in lists.items()})


def _line_of(block: Block, at: int) -> int:
    return block.first_line + count_lines(block.text[:at])


def _fault(block: Block, status: int, at: int, mode: int, max_index: int) -> Exception:
    token = bytes(block.text[at : at + 100]).split()[0]
    found = f"In line {_line_of(block, at)}, {quote(token)}"
    if status == _BIG_INDEX:
        return LimitError.past(f"{found} has an index that", "max_feature_index", max_index, "Renumber the features")
    if status == _NAME:
        return NamedTokensError(f"{found} has a name, but the model knows features by index. Send indices.")
    if status == _BAD_TOKEN:
        form, other = ("index:value", "libffm") if mode == _LIBSVM else ("field:index:value", "libsvm")
        return UnreadableFileError(f"{found} is not {form}. Correct it, or set `format` (to {other} or csv, say).")
    what = "is not a label that is" if status == _BAD_LABEL else "does not end in"
    return CellError(f"{found} {what} one finite number within float32. Correct it, or set `format`.")


def _refuse_repeats(block: Block, line_starts: Int32s, row_ends: Int32s, features: Int32s) -> None:
    keys = np.sort(np.repeat(np.arange(len(row_ends) - 1) << 32, np.diff(row_ends)) + features)
    if len(repeated := keys[1:][keys[1:] == keys[:-1]]):
        row, feature = divmod(int(repeated[0]), 1 << 32)
        raise CellError(f"In line {_line_of(block, line_starts[row])}, index {feature} is repeated. Keep one value.")


@kernel
def _parse(text: UInt8s, mode: int, max_index: int, out: _Parsed) -> tuple[int, int, int, bool]:
    """Returns a status, where the faulty token starts, the rows read, and whether indices rose within every row.

    The text ends with a line end, which stops every scan. A row takes a line end and an entry takes a colon, so the
    outputs, sized by counts of those, cannot overflow.
    """
    at = n_rows = n_entries = n_tokens = 0
    previous, rising = -1, True
    while at < len(text):
        byte = text[index(at)]
        if byte == _HASH:
            while text[index(at)] != _FEED and text[index(at)] != _RETURN:
                at += 1
            continue
        if byte <= _SPACE and (byte == _SPACE or 9 <= byte <= 13):
            if n_tokens and byte in (_FEED, _RETURN):
                n_rows += 1
                out.row_ends[index(n_rows)] = n_entries
                previous, n_tokens = -1, 0
            at += 1
            continue

        start = at
        first_colon = last_colon = -1
        while not (byte == _SPACE or 9 <= byte <= 13):
            if byte == _COLON:
                first_colon, last_colon = at if first_colon < 0 else first_colon, at
            at += 1
            byte = text[index(at)]
        if n_tokens == 0:
            out.line_starts[index(n_rows)], out.labels[index(n_rows)], out.qids[index(n_rows)] = start, np.nan, -1
        n_tokens += 1
        if last_colon < 0 and n_tokens > 1:
            return _BAD_TOKEN, start, n_rows, rising
        if last_colon == start + 3 and _spells(text, start, _Q, _I, _D):
            out.qids[index(n_rows)] = qid = _whole_number(text, last_colon + 1, at)
            if qid < 0:
                return _BAD_VALUE, start, n_rows, rising
            continue

        number_start = max(start, last_colon + 1)
        flags, value = parse_numeral(text, number_start, at)
        if flags & (NUMBER | _UNFIT) != NUMBER and not (at == number_start + 3 and _spells(text, at - 3, _N, _A, _N)):
            return _BAD_LABEL if last_colon < 0 else _BAD_VALUE, start, n_rows, rising
        if last_colon < 0:
            out.labels[index(n_rows)] = value
            continue
        if (first_colon == last_colon) != (mode == _LIBSVM) or first_colon == start or first_colon + 1 == last_colon:
            return _BAD_TOKEN, start, n_rows, rising
        if mode == _NAMED_FFM:
            field, feature = start, last_colon
        else:
            field = feature = _whole_number(text, start, first_colon)
            if mode == _FFM:
                feature = _whole_number(text, first_colon + 1, last_colon)
            if min(field, feature) < 0:
                return _BAD_TOKEN if mode == _LIBSVM else _NAME, start, n_rows, rising
            if max(field, feature) > max_index:
                return _BIG_INDEX, start, n_rows, rising
        rising &= feature > previous
        previous = feature
        entry = index(n_entries)
        out.fields[entry], out.features[entry], out.values[entry] = field, feature, value
        n_entries += value == value  # nan is missing, like an absent entry
    return _DONE, 0, n_rows, rising


@inline
def _spells(text: UInt8s, at: int, first: int, second: int, third: int) -> bool:
    return bool(
        text[index(at)] | 32 == first and text[index(at + 1)] | 32 == second and text[index(at + 2)] | 32 == third
    )


@inline
def _whole_number(text: UInt8s, start: int, end: int) -> int:
    """-1 unless text[start:end] is digits that fit in int64."""
    number = 0
    for at in range(start, end):
        digit = as_int64(text[index(at)]) - _ZERO
        if not 0 <= digit <= 9 or number >= 922_337_203_685_477_580:
            return -1
        number = number * 10 + digit
    return number if end > start else -1
