import json

import numpy as np
import orjson
import pytest

from service.errors import InvalidInputError
from service.tables import documents, scoring, uniform_json
from service.tables.options import Limits, ReadOptions
from service.tables.uniform_json import split_uniform

TRAINED = "x,kind,flag,day\n1.5,red,true,2024-01-31\n2,7,false,2024-02-01\n3,é,true,2024-02-02\n4,blue,,\n"
VALUES = {
    "x": [0, -1.5, 1.234, 1e-7, 3e21, 0.1 + 0.2, 2**63 + 1, None, "2.5", "NA", "1,234", 1e39, True],
    "kind": ["red", " blue ", "é", "", None, "pink", 7, 7.0, "7", 'a"b', False],
    "flag": [True, False, None, 1, "yes", "maybe"],
    "day": ["2024-01-31", "2024-02-01T09:30:00Z", None, "31 Jan 2024", "", "2024-02-30", 5],
}


@pytest.fixture
def both_ways(fit, monkeypatch):
    """What a document gives when its values are found in place, and when it is parsed."""
    schema = fit(TRAINED)
    monkeypatch.setattr(uniform_json, "_CELLS_PER_BLOCK", 1)
    monkeypatch.setattr(uniform_json, "_LEAST_ROWS_PER_BLOCK", 4)

    def outcome(text, least_bytes):
        monkeypatch.setattr(scoring, "_UNIFORM_BYTES_PER_FEATURE", least_bytes)
        try:
            matrix, warnings = scoring.read_for_schema(text, schema, ReadOptions(format="json"), Limits())
        except InvalidInputError:
            return "refused"
        return np.nan_to_num(matrix, nan=-12345).tolist(), warnings

    return lambda text: (outcome(text, 0), outcome(text, 10**9))


def document(random):
    pools = {name: values[: random.integers(1, len(values) + 1)] for name, values in VALUES.items()}
    rows = [
        {name: pool[random.integers(len(pool))] for name, pool in pools.items()} for _ in range(random.integers(2, 10))
    ]
    rows = [list(row.values()) for row in rows] if random.random() < 0.3 else rows
    style = [{}, {"indent": 2}, {"separators": (",", ":")}][random.integers(3)]
    return json.dumps({"rows": rows} if random.random() < 0.5 else rows, ensure_ascii=False, **style).encode()


def test_values_found_in_place_read_as_parsed_ones_do(both_ways):
    random, n_uniform = np.random.default_rng(0), 0
    for _ in range(400):
        in_place, parsed = both_ways(text := document(random))
        assert in_place == parsed, text
        n_uniform += parsed != "refused" and split_uniform(bytearray(text), 10) is not None
    assert n_uniform > 100


def test_an_upload_found_in_place_is_stored_as_a_parsed_one_is(upload, monkeypatch):
    def outcome(text, split):
        monkeypatch.setattr(documents, "split_uniform", split)
        try:
            summary, table = upload(text)
        except InvalidInputError:
            return "refused"
        return summary.columns, table

    random = np.random.default_rng(2)
    whole = b'[{"a":1.0,"b":1.000,"c":1e2,"d":1.234,"e":2.500},{"a":2.0,"b":2,"c":3,"d":-12.345,"e":null}]'
    for text in whole, *(document(random) for _ in range(150)):
        assert outcome(text, split_uniform) == outcome(text, lambda *_: None), text


def test_only_valid_json_is_taken_and_every_value_is_where_it_is_said_to_be():
    random, n_taken = np.random.default_rng(1), 0
    for _ in range(8_000):
        text = bytearray(document(random))
        at = random.integers(len(text))
        text[at : at + random.integers(2)] = random.choice([b"", *(bytes([byte]) for byte in b'01-+.e"\\,:[]{} \nnt')])
        if text.decode(errors="ignore").encode() != text or not (found := split_uniform(text, 10)):
            continue
        n_taken += 1
        rows = parsed["rows"] if isinstance(parsed := orjson.loads(text), dict) else parsed
        cells = [
            [orjson.loads(text[start:end] or b"null") for start, end in zip(starts, ends, strict=True)]
            for block in found[1]
            for starts, ends in zip(block.starts.T, block.ends.T, strict=True)
        ]
        assert cells == [list(row.values()) if isinstance(row, dict) else row for row in rows], text
    assert n_taken > 200


@pytest.mark.parametrize(
    "text", [b'[{"x":1,"x":2},{"x":1,"x":2}]', b"[[1],[1e999]]", b"[[1],[2],]", b"[[1],[2]]}", b'{"rows":[[1],[2]]']
)
def test_what_is_left_to_the_parser(text):
    assert split_uniform(bytearray(text), 10) is None
