"""Writes a table as other programs would."""

import csv
import io
import json
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet

FORMATS = ["csv", "parquet", "arrow", "json", "jsonl", "xlsx"]


def as_csv(columns, delimiter=",", decimal=".", newline="\n", quoting=csv.QUOTE_MINIMAL):
    def text(value):
        return repr(value).replace(".", decimal) if isinstance(value, float) else value

    lines = []
    for row in [columns, *zip(*columns.values(), strict=True)]:
        out = io.StringIO()
        csv.writer(out, delimiter=delimiter, quoting=quoting).writerow(map(text, row))
        lines.append(out.getvalue().removesuffix("\r\n") + newline)
    return "".join(lines).encode()


def as_workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"sheet{number}")
        for row in rows:
            sheet.append([value.replace(tzinfo=None) if isinstance(value, datetime) else value for value in row])
    book.save(out)
    return out.getvalue()


def as_file(columns, format, arrow_writer=pa.ipc.new_stream):
    rows = list(zip(*columns.values(), strict=True))
    if format == "csv":
        return as_csv(columns)
    if format == "xlsx":
        return as_workbook([list(columns), *rows])
    if format in ("json", "jsonl"):
        lines = [json.dumps(dict(zip(columns, row, strict=True)), default=str) for row in rows]
        return ("\n".join(lines) if format == "jsonl" else f"[{','.join(lines)}]").encode()
    table, out = pa.table(columns), io.BytesIO()
    if format == "parquet":
        pyarrow.parquet.write_table(table, out)
    else:
        with arrow_writer(out, table.schema) as writer:
            writer.write_table(table, max_chunksize=7)
    return out.getvalue()
