"""Whole-document parsing is the oracle."""

import json
import random

import numpy as np
import orjson
import pytest

from service.errors import InvalidInputError
from service.inference.answers import dump_json, for_json
from service.tables import documents, long_json
from service.tables.long_json import LongArray, load_lazily
from service.tables.options import Limits


def parse(text):
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidInputError(f"{error.lineno}:{error.colno}") from None


def settled(value):
    if isinstance(value, LongArray):
        members = [settled(member) for member in value.members()]
        assert members == list(value)
        return members
    return {key: settled(member) for key, member in value.items()} if isinstance(value, dict) else value


def outcome(read):
    try:
        return read()
    except InvalidInputError:
        return InvalidInputError


def draw(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([1, -2.5, None, True, "", "a,b", '"],[{', "\\", "ü"])
    members = [draw(rng, depth - 1) for _ in range(rng.randrange(6))]
    return members if rng.random() < 0.6 else {f'k":[{at}': member for at, member in enumerate(members)}


def test_pieces_agree_with_the_whole_on_what_is_json_and_what_it_holds(monkeypatch):
    rng = random.Random(0)
    for _ in range(3000):
        monkeypatch.setattr(long_json, "PIECE_BYTES", rng.choice([1, 8, 40]))
        text = bytearray(json.dumps(draw(rng, 3), indent=rng.choice([None, 1])).encode())
        if rng.random() < 0.6:
            at = rng.randrange(len(text) + 1)
            text[at : at + rng.randrange(2)] = rng.choice([b"", b",", b" ", b"]", b"[", b"}", b'"'])
        assert outcome(lambda: settled(load_lazily(text, parse))) == outcome(lambda: parse(text)), text  # noqa: B023


def test_a_fault_is_placed_in_the_whole_document(monkeypatch):
    monkeypatch.setattr(long_json, "PIECE_BYTES", 8)
    with pytest.raises(InvalidInputError, match=r"^3:14$"):
        settled(load_lazily(b'{"rows": [\n[1, 2],\n[3, 4], [5,  x]]}', parse))


@pytest.mark.parametrize("form", ["list", "rows", "split", "columns"])
def test_no_call_to_the_parser_is_long(monkeypatch, form):
    rows = [{"a": number, "b": f"text {number}"} for number in range(100_000)]
    document = {
        "list": rows,
        "rows": {"rows": rows},
        "split": {"columns": ["a", "b"], "data": [list(row.values()) for row in rows]},
        "columns": {name: [row[name] for row in rows] for name in "ab"},
    }[form]
    sizes = []
    monkeypatch.setattr(documents, "_load", lambda text, line: sizes.append(len(text)) or orjson.loads(text))
    blocks = list(documents.rows_in(bytearray(orjson.dumps(document)), Limits()))
    assert [row for block, _ in blocks for row in block] == rows
    assert blocks[-1][1](len(blocks[-1][0]) - 1) == "row 100000"
    assert max(sizes) <= long_json.PIECE_BYTES + 2


@pytest.mark.parametrize("shape", [(3,), (100_001,), (2, 70_000), (30_001, 2, 3)])
def test_a_reply_written_in_pieces_is_the_same_valid_json(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    values.flat[:2] = np.nan, np.inf
    text = dump_json(for_json(values))
    assert text == dump_json(values)
    assert text.lstrip(b"[").startswith(b"null,null,")
