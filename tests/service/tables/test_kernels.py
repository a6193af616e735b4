"""Kernels check no bounds. Here they also run as plain Python, on memory that does, and must agree with themselves."""

import csv
import io
from fractions import Fraction

import numpy as np
import pytest

from service.errors import ServiceError
from service.tables import delimited, numerals, spans, sparse

PIECES = [*'0019..,,-+e% ""\r\n\n;x(€é', "123", "45678901", "9" * 17, "word" * 9]


def checked(position):
    assert position >= 0
    return int(position)


def load(array, position, lanes):
    assert 0 <= position <= len(array) - lanes
    return np.array(array[position : position + lanes], np.uint8)


def store(array, position, window):
    assert 0 <= position <= len(array) - len(window)
    array[position : position + len(window)] = window


def bytes_between(window, low, high):
    return sum(1 << at for at, byte in enumerate(window.tolist()) if low <= byte <= high)


STAND_INS = {
    "index": checked,
    "load": load,
    "store": store,
    "prefetch": lambda array, position: None,
    "bytes_between": bytes_between,
    "eight_bytes": lambda text, at: int(load(text, at, 8).view(np.int64)[0]),
    "digit_groups": lambda window: (window.reshape(-1, 8) @ 10 ** np.arange(7, -1, -1)).tolist(),
    "lane": list.__getitem__,
    "lowest_bit": lambda mask: (mask & -mask).bit_length() - 1,
    "multiply_add": lambda *terms: float(Fraction(terms[0]) * Fraction(terms[1]) + Fraction(terms[2])),
}


def interpreted(kernel):
    """Arrays become memoryviews, which raise past their end and give Python's own integers."""

    def viewed(value):
        if isinstance(value, tuple):
            return type(value)(*map(viewed, value))
        return value.data if isinstance(value, np.ndarray) else value

    return lambda *arguments: kernel.py_func(*map(viewed, arguments))


@pytest.fixture
def agree(monkeypatch):
    """Check that `outcome` gives the same for each input, compiled or not, and return that."""

    def run(outcome, inputs):
        compiled = list(map(outcome, inputs))
        for module in delimited, numerals, spans, sparse:
            for name, value in list(vars(module).items()):
                if name in STAND_INS or hasattr(value, "py_func"):
                    monkeypatch.setattr(module, name, STAND_INS.get(name) or interpreted(value))
        assert list(map(outcome, inputs)) == compiled
        return compiled

    return run


def outcome_of(upload, **options):
    def outcome(text):
        try:
            return upload(text, **options)[1].to_pydict()
        except ServiceError as error:
            return error.detail

    return outcome


def test_the_splitter_stays_in_bounds_and_agrees_with_the_csv_module(upload, agree, rng):
    def cell():
        text = "".join(rng.choice(PIECES, rng.integers(0, 4)))
        return text if rng.random() < 0.2 else '"' + text.replace('"', '""') + '"'

    def rows():
        return "".join(f"{cell()},{cell()}" + rng.choice(["\n", "\r\n", "\r"]) for _ in range(rng.integers(1, 7)))

    texts = [("a,b\nk,k\n" + rows())[: rng.integers(40, 300)] for _ in range(120)]
    outcomes = agree(outcome_of(upload, delimiter=",", header=True, skip_rows=0, categorical=["a", "b"]), texts)
    read = [(text, table) for text, table in zip(texts, outcomes, strict=True) if isinstance(table, dict)]
    assert 30 < len(read) < 115
    for text, table in read:
        if ' "' not in text:  # where the module would take the quote for a letter
            cells = [[cell.strip() or None for cell in row] for row in csv.reader(io.StringIO(text, newline=""))]
            assert list(map(list, zip(*table.values(), strict=True))) == list(filter(any, cells[1:]))


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_number_parser_stays_in_bounds_and_reads_a_cell_alike_anywhere(agree, rng):
    """Near the start of a text there is no room for a vector, so the general grammar reads the cell."""

    def scan(cell):
        text = spans.read_only_bytes(cell + b"7" * 40 + cell)
        found = numerals.scan_numerals(
            spans.Spans(text, np.int32([0, len(cell) + 40]), np.int32([len(cell), len(text)]))
        )
        return found.flags.tolist(), np.nan_to_num(found.values, nan=-7).tolist()

    cells = ["".join(rng.choice(PIECES, rng.integers(1, 5))).encode() for _ in range(3000)]
    n_numbers = 0
    for (flags, values), cell in zip(agree(scan, cells), cells, strict=True):
        assert flags[0] | numerals.INEXACT == flags[1] | numerals.INEXACT, cell
        assert flags[0] & numerals.INEXACT or values[0] == values[1], cell
        n_numbers += flags[1] & numerals.NUMBER
    assert n_numbers > 300


@pytest.mark.parametrize("format", ["libsvm", "libffm"])
def test_the_sparse_parser_stays_in_bounds(upload, agree, rng, format):
    good = " 3:1.5" if format == "libsvm" else " 2:3:1.5"
    pieces = [good, good, good.replace("3", "7"), "\n1", "\n0", *" :#\r\t.-e9é", "qid:", "nan", "9" * 25]
    texts = [" " * rng.integers(40) + "1" + "".join(rng.choice(pieces, rng.integers(1, 9))) for _ in range(250)]
    outcomes = agree(outcome_of(upload, format=format), texts)
    assert 10 < sum(isinstance(outcome, dict) for outcome in outcomes) < 230
