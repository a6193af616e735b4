import json
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from service.errors import InvalidInputError
from service.tables import schema as schemas
from service.tables.encode import encode_table
from service.tables.labels import encode_classes, encode_numbers, sorted_classes
from service.tables.leaks import leak_warnings
from service.tables.options import Limits, ReadOptions
from service.tables.replies import ARROW_STREAM, CSV, PARQUET, write_table
from service.tables.rows import encode_rows
from service.tables.schema import FeatureSchema
from service.tables.scoring import read_for_schema, warm_readers
from tests.service.tables.files import FORMATS, as_file

TRAINING = "x,colour,ok,when,y\n1.5,red,yes,2024-01-01,1\n2,blue,no,2024-01-03,0\n3,,no,2024-01-02,0\n"
ROWS = {
    "when": [datetime(2024, 1, 2, tzinfo=UTC), None, datetime(2023, 12, 31, 23, 59, 59, tzinfo=UTC)],
    "extra": ["a", "b", "c"],
    " OK": [True, False, None],
    "colour": ["red", "green", None],
    "x": [1, -1, 20240131],
}
EXPECTED = np.float32([[1, 1, 1, 86400], [-1, nan, 0, nan], [20240131, nan, nan, -1]])


def score(content, schema, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_for_schema(content, schema, ReadOptions(**options), Limits())


@pytest.fixture
def schema(upload):
    summary, table = upload(TRAINING)
    fitted = schemas.fit_schema(table, summary, ["x", "colour", "ok", "when"])
    return FeatureSchema.model_validate_json(fitted.model_dump_json())


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("number", [int, float])
def test_a_row_is_the_same_in_every_format_alone_or_in_a_batch(schema, upload, format, number):
    rows = ROWS | {"x": list(map(number, ROWS["x"]))}
    matrix, warnings = score(as_file(rows, format), schema, format=format)
    assert_array_equal(matrix, EXPECTED)
    assert len(warnings) == 1 and "'green'" in warnings[0]
    for row in range(3):
        alone = {name: values[row : row + 1] for name, values in rows.items()}
        assert_array_equal(score(as_file(alone, format), schema, format=format)[0], EXPECTED[[row]])
    stored, _ = encode_table(schema, upload(as_file(rows, format), format=format)[1])
    assert_array_equal(stored, EXPECTED)
    assert stored.flags.f_contiguous and stored.dtype == np.float32


def test_json_rows_as_objects_or_arrays(schema):
    objects = json.loads(as_file(ROWS, "json"))
    arrays = [[row["x"], row["colour"], row[" OK"], row["when"]] for row in objects]
    exact = [dict(zip(schema.names, row, strict=True)) for row in arrays]
    for rows in (objects, arrays, exact, [objects[0], arrays[1], exact[2]]):
        assert_array_equal(encode_rows(schema, rows)[0], EXPECTED)
        for number, row in enumerate(rows):
            assert_array_equal(encode_rows(schema, [row])[0], EXPECTED[[number]])
    assert encode_rows(schema, [])[0].shape == (0, 4)
    assert_array_equal(encode_rows(schema, [{"x": "2.5"}, {}], True)[0], [[2.5, nan, nan, nan], [nan] * 4])
    assert schema.category_counts.tolist() == [0, 2, 0, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"x": 1, "color": "red", "ok": None, "when": None}, r"Row 2 lacks the feature 'colour' \(it has 'color'\)"),
        ({"X": 1, "x ": 1, "colour": "red", "ok": None, "when": None}, "all match"),
        ([1, "red"], "Row 2 has 2 values"),
        (7, "Row 2 is 7"),
        (["many", None, None, None], "'x', row 2: 'many'"),
        ([True, None, None, None], "'x', row 2"),
        ([1e39, None, None, None], "'x', row 2.*float32"),
        ([float("inf"), None, None, None], "'x', row 2.*infinite"),
        (["1,234", None, None, None], None),
        ([1, ["red"], None, None], "'colour', row 2"),
        ([1, None, 2, None], "'ok', row 2"),
        ([1, None, None, 5], "'when', row 2"),
        ([1, None, None, "01/02/2024"], "date_order"),
    ],
)
def test_bad_rows_are_refused_by_place(schema, row, message):
    rows = [[1, "red", True, None], row]
    if message is None:  # the training file had a decimal point
        assert encode_rows(schema, rows)[0][1, 0] == 1234
        return
    with pytest.raises(InvalidInputError, match=message):
        encode_rows(schema, rows)


def test_a_category_is_one_value_however_it_is_written(fit):
    schema = fit("zip\n01000\n1000\n2\n")
    assert schema.features[0].categories == ["2", "1000", "01000"]
    assert encode_rows(schema, [[1000], [1000.0], ["1000"], ["01000"]])[0].ravel().tolist() == [1, 1, 1, 2]
    assert score("zip\n1000.0\n01000\n", schema)[0].ravel().tolist() == [1, 2]
    schema = fit("size\n1.5\n1000\n", categorical=["size"])
    assert score("size\n1.50\n1000\n", schema)[0].ravel().tolist() == [0, 1]


def test_the_training_file_s_conventions_are_kept(fit):
    schema = fit("x;d\n1,5;13/01/2024\n-999;14/01/2024\n", missing=["-999"])
    assert_array_equal(
        score("x;d\n1,234;01/02/2024\n-999;\n", schema)[0], np.float32([[1.234, 19 * 86400], [nan, nan]])
    )
    assert_array_equal(encode_rows(schema, [[-999, None], [1.234, None]])[0][:, 0], np.float32([nan, 1.234]))
    with pytest.raises(InvalidInputError, match="decimal"):
        score("x,d\n1.234,\n", schema)


@pytest.mark.parametrize(
    ("training", "scored", "value"),
    [
        ("a,b\n1234,1\n", "a;b\n1.234;1\n", None),
        ("a,b\n1.5,1\n", "a;b\n1.234;1\n", None),
        ("a,b\n1.5,1\n", "a;b\n1.234;0.5\n", 1.234),
        ("a;b\n1.5;1\n", "a;b\n1.234;1\n", 1.234),
        ('a,b\n"1,5",1\n', 'a,b\n"1,234",1\n', 1.234),
        ("a\tb\n1.5\t1\n", "a\tb\n1.234\t1\n" + "1\t1\n" * 99 + "1\t0,5\n", None),
    ],
)
def test_a_request_that_may_use_the_other_decimal_mark_is_refused(fit, small_blocks, training, scored, value):
    if value is None:
        with pytest.raises(InvalidInputError, match=r"line 2: '1\.234'.*decimal"):
            score(scored, fit(training))
    else:
        assert score(scored, fit(training))[0][0, 0] == np.float32(value)


def test_a_category_called_total_is_scored(fit):
    assert score("damage\nminor\nminor\nTotal\n", fit("damage\nTotal\nminor\n"))[0].tolist() == [[1], [1], [0]]


def test_a_note_under_the_table_is_reported(fit):
    assert "every feature is missing" in score("id,a\nx,1\nSource: us,\n", fit("a\n1\n"))[1][0]


def test_a_row_that_is_all_missing_keeps_its_place(fit):
    assert_array_equal(score("a,b\n,\n1,2\n", fit("a,b\n1,2\n"))[0], [[nan, nan], [1, 2]])
    assert_array_equal(score("a\r\n1\r\n\r\n2\r\n\r\n", fit("a\n1\n"))[0], [[1], [nan], [2]])


def test_the_commonest_categories_are_kept(fit, monkeypatch):
    monkeypatch.setattr(schemas, "MAX_CATEGORIES", 2)
    schema = fit("colour\nz\nz\nq\nb\nb\n")
    assert schema.features[0].categories == ["b", "z"]
    assert "rarest 1" in schema.warnings[0]


def test_imported_models_send_unseen_categories_left():
    schema = FeatureSchema.for_imported(3, None, [False, True, True], [None, ["z", "a"], None]).with_numeric("margin")
    rows = [[True, "a", 4, 0.5], [None, "new", None, 1], [0, None, 0, 2]]
    assert_array_equal(encode_rows(schema, rows)[0], [[1, 1, 4, 0.5], [nan, -1, nan, 1], [0, nan, 0, 2]])
    with pytest.raises(InvalidInputError, match="not a category code"):
        encode_rows(schema, [[1, "a", 1.5, 0]])


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("5.0 3 4", [3, 4, 5]),
        ("yes no no", ["no", "yes"]),
        ("True False True", [False, True]),
        ("b c a", ["a", "b", "c"]),
    ],
)
def test_classes_are_the_label_s_own_values(upload, cells, classes):
    column = upload("label\n" + cells.replace(" ", "\n"))[1]["label"]
    assert json.dumps(sorted_classes(column)) == json.dumps(classes)
    assert [classes[int(code)] for code in encode_classes(column, classes)] == column.to_pylist()


def test_bad_labels_are_refused_by_row():
    with pytest.raises(InvalidInputError, match="first in row 2"):
        sorted_classes(pa.chunked_array([["a"], [None]]))
    with pytest.raises(InvalidInputError, match="row 2 is 'c'"):
        encode_classes(pa.chunked_array([["a", "c"]]), ["a", "b"])
    with pytest.raises(InvalidInputError, match=r"must be numeric.*row 1: 'a'"):
        encode_numbers(pa.chunked_array([["a"]]), "label")
    with pytest.raises(InvalidInputError, match="weight in row 2"):
        encode_numbers(pa.chunked_array([[1, -1]]), "weight")


def test_leaks_are_named_and_honest_columns_are_not(rng):
    signal = rng.normal(size=10_000)
    amount = signal + rng.normal(size=10_000) / 3
    columns = {"y": amount > 0, "n": np.arange(10_000), "amount": amount, "signal": signal}
    table = pa.table(columns | {"word": np.where(amount > 0, "up", "down"), "noise": rng.choice(["a", "b"], 10_000)})
    warnings = leak_warnings(table, "y", table.column_names[1:])
    assert [warning.split("'")[1] for warning in warnings] == ["n", "amount", "word"]


def test_replies_keep_text_as_text():
    columns = {"prediction": ["=1+1", "-1", "@x", "a"], "probability_a": np.float32([0.5, -1, 0, 1])}
    written = pyarrow.csv.read_csv(pa.BufferReader(write_table(columns, CSV)))
    assert written.to_pydict() == {"prediction": ["'=1+1", "-1", "'@x", "a"], "probability_a": [0.5, -1, 0, 1]}
    assert pyarrow.parquet.read_table(pa.BufferReader(write_table(columns, PARQUET))) == pa.table(columns)
    assert pa.ipc.open_stream(write_table(columns, ARROW_STREAM)).read_all() == pa.table(columns)


def test_warming_leaves_no_kernel_to_compile_and_each_has_one_signature():
    from service.tables import delimited, documents, numerals, source, spans, sparse

    warm_readers()
    modules = (delimited, documents, numerals, source, spans, sparse)
    kernels = [value for module in modules for value in vars(module).values() if hasattr(value, "py_func")]
    assert {len(kernel.signatures) for kernel in kernels} == {1}
