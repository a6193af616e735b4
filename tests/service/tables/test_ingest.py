import csv
import gzip
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from service.errors import InvalidInputError, ServiceError, TooLargeError
from service.tables import columnar
from service.tables.options import ReadOptions
from service.tables.stored import iter_batches, preview
from tests.service.tables.files import FORMATS, as_csv, as_file, as_workbook

CLEAN = {"x": [1.5, 2.25, 3.0], "c": ["a", "b c", "a"], "n": [1, 2, 4]}


def day(*parts):
    return datetime(*parts, tzinfo=UTC)


def random_table(rng, words=("red", "a,b", "x;y|z", 'say "hi"', "two\nlines", "é", "NA"), n_rows=40):
    def holes(values):
        return [None if row and rng.random() < 0.15 else value for row, value in enumerate(values)]

    return {
        "key": list(range(n_rows)),
        "real": holes(np.round(rng.normal(size=n_rows) * 1000, 4).tolist()),
        "whole": holes(rng.integers(-(10**12), 10**12, n_rows).tolist()),
        "word": holes(["red", *rng.choice(words, n_rows - 1).tolist()]),
        "flag": holes((rng.random(n_rows) < 0.5).tolist()),
        "when": holes([day(2024, 1, 1) + timedelta(seconds=int(s)) for s in rng.integers(0, 10**8, n_rows)]),
    }


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_format_round_trips(read, rng, small_blocks, format, pack):
    table = random_table(rng)
    assert read(pack(as_file(table, format)), format=format) == table


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("seed", range(4))
def test_every_dialect_round_trips_wherever_blocks_are_cut(read, small_blocks, delimiter, newline, seed):
    table = random_table(np.random.default_rng(seed), words=("a,b", "x;y|z", '"q"', "l\nf", "c\rr", "c\r\nl", "é"))
    quoting = csv.QUOTE_ALL if seed > 1 else csv.QUOTE_MINIMAL
    assert read(as_csv(table, delimiter, ".,"[seed % 2], newline, quoting)) == table


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffx,c,n\n1.5,a,1\n2.25,b c,2\n3,a,4",
        "\n\nx,c,n\n\n1.5,a,1\n,,\n  \n2.25,b c,2\n3,a,4\n,,\n\n",
        "Sales\nExported today, by me\n\nx,c,n\n1.5,a,1\n2.25,b c,2\n3,a,4\n",
        "Sales;;\n;;\nx;c;n\n1,5;a;1\n2,25;b c;2\n3;a;4\n",
        "sep=;\nx;c;n\n1,5;a;1\n2,25;b c;2\n3;a;4\n",
        ' x , c , n \n 1.5 , "a" , 1\n2.25 , b c\u00a0,2\n3,a, 4\n',
        ",x,c,n\n0,1.5,a,1\n1,2.25,b c,2\n2,3,a,4\n",
        "x,c,n,\n1.5,a,1,\n2.25,b c,2,\n3,a,4,\n",
        '{"x": [1.5, 2.25, 3], "c": ["a", "b c", "a"], "n": [1, 2, 4]}',
        '{"columns": ["x", "c", "n"], "data": [[1.5, "a", 1], [2.25, "b c", 2], [3, "a", 4]]}',
        '{"x": {"0": 1.5, "1": 2.25, "2": 3}, "c": {"0": "a", "1": "b c", "2": "a"}, "n": {"0": 1, "1": 2, "2": 4}}',
        ",Unnamed: 0,x,c,n\n0,0,1.5,a,1\n1,5,2.25,b c,2\n2,6,3,a,4\n",
        as_file(CLEAN, "jsonl").replace(b"\n", b" " * 500 + b"\r\n"),
        as_workbook(
            [["Cover"], ["page"]], [["Sales"], [], ["x", "c", "n"], [1.5, "a", 1], [], ["2,25", "b c", 2], [3, "a", 4]]
        ),
        as_file(CLEAN | {"__index_level_0__": [7, 8, 9]}, "parquet"),
        as_file(CLEAN, "arrow", pa.ipc.new_file),
    ],
    ids=range(16),
)
def test_ordinary_files_read_like_clean_ones(read, text):
    options = {"decimal": ","} if text[:2] == b"PK" else {}
    assert read(text, **options) == CLEAN


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1.234,5", "2.000", "7"], "numeric", [1234.5, 2000, 7]),
        (["1,234.5", "2,000", "1,23,456"], "numeric", [1234.5, 2000, 123456]),
        (["1 234,5", "1\u00a0000", "1'000", "1,250"], "numeric", [1234.5, 1000, 1000, 1.25]),
        (["$1,200.50", "($3)", "\u22124", "+5e1"], "numeric", [1200.5, -3, -4, 50]),
        (["12.50-", "\u20133", "1.23456789012345678901-"], "numeric", [-12.5, -3, -1.23456789012345678901]),
        (["-1-", "1-2"], "categorical", ["-1-", "1-2"]),
        (["12%", "7.5 %"], "numeric", [0.12, 0.075]),
        (["1", "NA", "n/a", "NULL", "?", "#N/A", "-", ""], "numeric", [1, *[None] * 7]),
        (["9007199254740993", "-9223372036854775807"], "numeric", [2**53 + 1, 1 - 2**63]),
        (["EU", "NA", "None", ""], "categorical", ["EU", "NA", "None", None]),
        (["01000", "1000", "NA"], "categorical", ["01000", "1000", None]),
        (["12345678901234567890123", "1"], "categorical", ["12345678901234567890123", "1"]),
        (["F", "F"], "categorical", ["F", "F"]),
        (["TRUE", "false", "NA"], "boolean", [True, False, None]),
        (["Yes", "no", "YES"], "boolean", ["Yes", "no", "Yes"]),
        (["01/02/2024", "13/02/2024"], "datetime", [day(2024, 2, 1), day(2024, 2, 13)]),
        (["1/2/24 3:04 PM", "2/13/24"], "datetime", [day(2024, 1, 2, 15, 4), day(2024, 2, 13)]),
        (
            ["01.02.2024", "5 Jan 2024", "March 3, 2024"],
            "datetime",
            [day(2024, 2, 1), day(2024, 1, 5), day(2024, 3, 3)],
        ),
        (["2024-01-01T01:00:00+01:00", "2024/01/01", "NaT"], "datetime", [day(2024, 1, 1), day(2024, 1, 1), None]),
    ],
)
def test_spellings(upload, cells, kind, values):
    summary, table = upload(as_csv({"v": cells, "k": ["k1"] * len(cells)}, "\t"))
    assert (summary.columns[0].type, table["v"].to_pylist()) == (kind, values)


def test_numbers_are_rounded_as_python_rounds_them(read, rng):
    reals = (rng.normal(size=20_000) * 10.0 ** rng.integers(-8, 12, 20_000)).tolist()
    cells = [*map(repr, reals), *(f"{x:.{n % 24}f}" for n, x in enumerate(reals)), "1e-320", "0." + "0" * 400 + "1"]
    assert read("v\n" + "\n".join(cells))["v"] == [float(cell) for cell in cells]


@pytest.mark.parametrize(("last", "expected"), [("1.5", [7.0, 1.5]), ("007", ["7", "007"])])
def test_types_come_from_the_whole_column(read, small_blocks, last, expected):
    assert read("v\n" + "7\n" * 500 + last)["v"][-2:] == expected


def test_a_late_json_key_is_a_column(read, small_blocks):
    assert read('{"a": 1}\n' * 50 + '{"a": 2, "b": 1.234}\n', format="jsonl")["b"] == [None] * 50 + [1.234]


@pytest.mark.parametrize(
    ("text", "message", "options", "values"),
    [
        ("v;k\n1,234;a\n2,500;b\n", "'v', line 2: '1,234'.*decimal", {"decimal": ","}, [1.234, 2.5]),
        ("v;k\n1.234;a\n2.500;b\n", "'v', line 2: '1.234'.*decimal", {"decimal": ","}, [1234, 2500]),
        ("v,k\n\n01/02/2024,a\n", "'v', line 3: '01/02/2024'.*date_order", {"date_order": "mdy"}, [day(2024, 1, 2)]),
        ('v,k\n1,"a\nb"\n2,b\noops,c\n', "'v', line 5: 'oops'.*missing", {"missing": ["oops"]}, [1, 2, None]),
        ("v,k\n1,a\n2,b\noops,c\n", "numeric", {"numeric": ["v"]}, [1, 2, None]),
        ("v,k\n1,a\n2,b\noops,c\n", "categorical", {"categorical": ["v"]}, ["1", "2", "oops"]),
        ("k,v\na,1\nb,2\nTotal,3\n\n", "line 4: 'Total'.*skip_footer", {"skip_footer": 1}, [1, 2]),
        ("v,w\n" + "1,2\n" * 6 + "6,12\n", "line 8.*skip_footer", {"skip_footer": 0}, [1] * 6 + [6]),
        ("v,k\n" + "0.33,a\n0.67,b\n" * 5 + "5.002,\n", "line 12.*skip_footer", {"skip_footer": 1}, [0.33, 0.67] * 5),
        ('v,k\n1,a\n2,b\nTotal:,\n"See\nnote"\n', "line 5.*skip_footer", {"skip_footer": 2}, [1, 2]),
        ("v,k\n24-01-05,a\n24-01-06,b\n", "year first", {"date_order": "dmy"}, [day(2005, 1, 24), day(2006, 1, 24)]),
        ("5,a\n6,b\n", "'5'.*header=false", {"header": False}, [5, 6]),
        ("v,v\n1,2\n", "1 and 2 are both called 'v'", {"duplicates": "rename"}, [1]),
        ("v,k\né,1\n".encode("cp1252"), "`encoding`", {"encoding": "cp1252"}, ["é"]),
        ("v,k\né,1\n".encode("utf-16"), "`encoding`", {"encoding": "utf-16"}, ["é"]),
    ],
)
def test_a_doubt_is_refused_and_an_option_settles_it(read, text, message, options, values):
    with pytest.raises(InvalidInputError, match=message):
        read(text)
    table = read(text, **options)
    assert table.get("v", table.get("column_1")) == values


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["unknown"] * 5 + ["1", "2", "3"], "'unknown' is in a column of numbers"),
        ([f"{n}kg" for n in range(9)], "'0kg' seems to be a number"),
        ([f"'{n}.5'" for n in range(9)], "seems to be a number"),
        (["1.234", "999"], "'1.234' is read with a decimal point"),
        (["Jaws", "Alien", "Total Recall"], None),
    ],
)
def test_a_reading_that_may_surprise_is_reported(upload, cells, warning):
    summary, _ = upload(as_csv({"v": cells, "k": ["k1"] * len(cells)}))
    assert [warning in given for given in summary.warnings] == ([True] if warning else [])


def test_an_option_that_cannot_apply_is_refused(upload):
    with pytest.raises(InvalidInputError, match="not parquet"):
        upload(as_file(CLEAN, "parquet"), skip_footer=1)


@pytest.mark.parametrize("write", [pa.ipc.new_file, pa.ipc.new_stream, pa.parquet.ParquetWriter])
@pytest.mark.parametrize("column", [np.zeros(500_000), pa.array(["x" * 4_000_000]).dictionary_encode()], ids=range(2))
def test_compressed_columns_are_measured_before_they_are_unpacked(upload, monkeypatch, write, column):
    table, file = pa.table({"a": column}), pa.BufferOutputStream()
    packing = {"options": pa.ipc.IpcWriteOptions(compression="zstd")}
    if write is pa.parquet.ParquetWriter:
        packing = {"compression": "zstd", "use_dictionary": False}
    with write(file, table.schema, **packing) as writer:
        writer.write_table(table)
    assert upload(file.getvalue(), {"max_decompressed_bytes": 5_000_000})[0].rows == len(column)
    monkeypatch.setattr(columnar, "_decoded_bytes", lambda column: pytest.fail("it was unpacked"))
    with pytest.raises(TooLargeError, match="MAX_DECOMPRESSED_BYTES"):
        upload(file.getvalue(), {"max_decompressed_bytes": 3_000_000})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ('a,b\n1,"x\n2,y\n', "opens in line 2 never closes"),
        ('a,b\n1,"x\n2,"y"\n', "opens in line 2 closes in the middle"),
        ("a,b\n1,x\n-inf,y\n", "'a', line 3: '-inf' is infinite"),
        ("a,b\n1,x\n1e39,y\n", "line 3: '1e39'.*float32"),
        (as_file({"a": [1.0, float("inf")]}, "parquet"), "'a', row 2"),
        (as_file({"a": [[1]]}, "parquet"), "'a' has the type"),
        ('[{"a": {"b": 1}}]', "'a', row 1: an object"),
        ("a;b\n1.5;x\n2,5;y\n", "decimal point.*decimal comma"),
        ("a,b\n13/01/2024,x\n01/13/2024,y\n", "day first.*month first"),
        ("1 1:0.5 2:1\n", "format=libsvm"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "gzip"),
    ],
    ids=range(15),
)
def test_faults_are_refused_by_place(read, tmp_path, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)
    assert not list(tmp_path.glob("stored*"))


@pytest.mark.parametrize(
    ("content", "limits"),
    [
        ("a\n" + "1\n" * 100, {"max_upload_bytes": 100}),
        (gzip.compress(b"a\n" + b"1\n" * 1000), {"max_decompressed_bytes": 1000}),
        (as_file({"a": ["x" * 10_000] * 1000}, "parquet"), {"max_decompressed_bytes": 10**6}),
        ("a,b,c\n1,2,3\n", {"max_columns": 2}),
        ("a\n" + "x" * 101 + "\n", {"max_line_bytes": 100}),
        ('[{"a": 1}, {"a": 2}]', {"max_document_bytes": 10}),
        (as_workbook([["a"], *[[]] * 5000, [None] * 999 + [1]]), {"max_document_bytes": 10**6}),
        ('[{"a": ' + "[" * 5000, {"max_json_depth": 32}),
    ],
    ids=range(8),
)
def test_limits_name_their_setting(upload, content, limits):
    with pytest.raises(TooLargeError, match=next(iter(limits)).upper()):
        upload(content, limits)


@pytest.mark.parametrize("format", FORMATS)
def test_damaged_files_are_read_or_refused(upload, rng, format):
    sound = np.frombuffer(as_file(random_table(rng, n_rows=6), format), np.uint8)
    refused = 0
    for _ in range(80):
        damaged = sound.copy()
        damaged[rng.integers(0, len(sound), 2)] = rng.choice(list(b'",\n\r1.e-[ \x7f'), 2)
        refused += 1
        with suppress(ServiceError):
            upload(damaged.tobytes(), format=format)[1].validate(full=True)
            refused -= 1
    assert refused


def test_typed_columns_keep_their_values(read):
    columns = {
        "d": [Decimal("0.10")],
        "t": [date(2024, 1, 2)],
        "c": pa.array([7]).dictionary_encode(),
        "u": pa.array([3], pa.uint8()),
        "f": [float("nan")],
    }
    assert read(as_file(columns, "arrow")) == {"d": [0.1], "t": [day(2024, 1, 2)], "c": ["7"], "u": [3], "f": [None]}


def test_the_summary_says_what_was_understood(upload, tmp_path, small_blocks):
    summary, _ = upload("Title\nx;c\n" + "1,5;a\n;b\n2,5;a\n" * 20)
    assert (summary.rows, summary.understood.delimiter, summary.understood.skipped_rows) == (60, ";", 1)
    x, c = summary.columns
    assert (x.missing, x.decimal, x.statistics.min, x.statistics.max, x.statistics.mean) == (20, ",", 1.5, 2.5, 2)
    assert c.statistics.top == {"a": 40, "b": 20}
    assert preview(tmp_path / "stored-0", 2) == [{"x": 1.5, "c": "a"}, {"x": None, "c": "b"}]
    sizes = [batch.num_rows for batch in iter_batches(tmp_path / "stored-0", ["c"])]
    assert len(sizes) > 1 and sum(sizes) == 60


def test_format_and_charset_come_from_the_request():
    assert ReadOptions().resolved("application/x-www-form-urlencoded", "a.ffm.gz", b"\x1f\x8b").format == "libffm"
    assert ReadOptions().resolved("text/csv; charset=CP1252", None, b"a,b").encoding == "cp1252"
    assert ReadOptions().resolved("text/csv", None, b"PAR1\x15").format == "parquet"


def test_a_spreadsheet_s_numbers_for_dates_are_pointed_out(upload):
    summary, _ = upload("order_date,price,day,updates\n45360,45360,3,45360\n45522.5,45522,4,45522\n")
    assert [warning.split("'")[1] for warning in summary.warnings] == ["order_date"]
