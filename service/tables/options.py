"""What a caller can say about a file, and the limits within which it is read."""

import codecs
import re
from email.message import Message
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import BaseModel, Field, PositiveInt

from service.tables.errors import UnreadableFileError, quote

Format = Literal["csv", "parquet", "arrow", "json", "jsonl", "xlsx", "libsvm", "libffm"]
ColumnType = Literal["numeric", "categorical", "boolean", "datetime"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

MIB = 1 << 20
FIRST_BYTES = 1 << 16
"""How much of a file `choose_format` needs."""


class ReadOptions(BaseModel):
    """How to read a file. An ordinary file needs none of these, and a refusal names the one that it needs."""

    format: Format | None = Field(None, description="Default: from the content type, file name or first bytes; or csv.")
    encoding: str | None = Field(None, description="Of text files, such as cp1252. Default: the charset, or UTF-8.")
    delimiter: Literal[",", ";", "|", "tab", "\t"] | None = Field(
        None, description="What separates the cells of a CSV."
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark, which settles 1,234 and 1.234.")
    date_order: DateOrder | None = Field(None, description="Day or month first, which settles 01/02/2024.")
    header: bool | None = Field(None, description="Whether the first row has names. If not: column_1, column_2, ...")
    skip_rows: int | None = Field(None, ge=0, le=1000, description="Rows above the table, blank ones included.")
    skip_footer: int | None = Field(None, ge=0, le=1000, description="Rows to drop from the end, such as totals.")
    sheet: str | None = Field(None, description="The sheet of a workbook, by name. Default: the first with data.")
    duplicates: Literal["refuse", "rename"] = Field("refuse", description="`rename` calls a second x x_2.")
    missing: list[str] = Field([], description="A further spelling of missing, such as unknown or -999. Repeatable.")
    categorical: list[str] = Field([], description="A column to keep as text, whatever it holds. Repeatable.")
    numeric: list[str] = Field([], description="A column to read as numbers, its words as missing. Repeatable.")

    def resolved(self, content_type: str | None, file_name: str | None, first_bytes: bytes) -> Self:
        """These options with the format settled, and the content type's charset as the default encoding."""
        header = Message()
        header["content-type"] = content_type or ""
        chosen = choose_format(self, content_type, file_name, first_bytes)
        return self.model_copy(update={"format": chosen, "encoding": self.encoding or header.get_content_charset()})

    def codec(self) -> str:
        """The name of the encoding, for one that Python knows as a character set."""
        try:
            name = codecs.lookup(self.encoding or "utf-8").name
            if name in ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"):
                raise LookupError(name)
            "a".encode(name)
        except (LookupError, ValueError):
            raise UnreadableFileError(
                f"`encoding` {quote(self.encoding)} is not known. Give one such as utf-8, utf-16 or cp1252."
            ) from None
        return name


class Limits(BaseModel):
    """Set above real use, so that only a mistake or an attack meets one."""

    max_upload_bytes: PositiveInt = Field(64 << 30, description="Size of an uploaded file.")
    max_decompressed_bytes: PositiveInt = Field(256 << 30, description="Size of a file once unpacked.")
    max_expansion: PositiveInt = Field(500, description="Unpacked over packed size, for files that unpack past 64 MiB.")
    max_document_bytes: PositiveInt = Field(256 * MIB, description="Unpacked size of a JSON document or a workbook.")
    max_columns: PositiveInt = Field(20_000, description="Columns of a table.")
    max_line_bytes: PositiveInt = Field(16 * MIB, description="Length of a line, or of a CSV row that spans lines.")
    max_feature_index: int = Field(1 << 24, gt=0, lt=(1 << 31) - 1, description="Largest LIBSVM or libffm index.")
    max_json_depth: int = Field(32, ge=3, le=1000, description="Nesting of JSON arrays and objects.")

    @property
    def max_features(self) -> int:
        """Of the widest model that an upload could train."""
        return max(self.max_feature_index + 1, self.max_columns)


_BY_MAGIC: dict[bytes, Format] = {b"PAR1\x15": "parquet", b"ARROW1\0": "arrow", b"\xff" * 4: "arrow", b"PK\3\4": "xlsx"}
_BY_CONTENT_TYPE: dict[str, Format] = {
    "text/csv": "csv",
    "text/tab-separated-values": "csv",
    "application/json": "json",
    "application/jsonl": "jsonl",
    "application/jsonlines": "jsonl",
    "application/x-jsonlines": "jsonl",
    "application/ndjson": "jsonl",
    "application/x-ndjson": "jsonl",
    "application/vnd.apache.parquet": "parquet",
    "application/x-parquet": "parquet",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.apache.arrow.stream": "arrow",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "text/libsvm": "libsvm",
    "text/x-libsvm": "libsvm",
    "text/libffm": "libffm",
    "text/x-libffm": "libffm",
}
_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".xlsx": "xlsx",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".libffm": "libffm",
    ".ffm": "libffm",
}
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[^\sA-Za-z_])")  # but not the header [id],[name]
_JSON_LINES = re.compile(rb"(\xef\xbb\xbf)?\s*\{.*\}[ \t]*[\r\n]\s*\{")


def choose_format(options: ReadOptions, content_type: str | None, file_name: str | None, first_bytes: bytes) -> Format:
    """The `format` option; else what magic bytes, content type or file name say, in that order; else JSON or csv."""
    media_type = (content_type or "").partition(";")[0].strip().lower()
    suffix = PurePosixPath((file_name or "").lower().removesuffix(".gz")).suffix
    if options.format:
        return options.format
    chosen = (
        next((format for magic, format in _BY_MAGIC.items() if first_bytes.startswith(magic)), None)
        or _BY_CONTENT_TYPE.get(media_type)
        or _BY_SUFFIX.get(suffix)
        or ("json" if _JSON.match(first_bytes) else "csv")
    )
    return "jsonl" if chosen == "json" and _JSON_LINES.match(first_bytes) else chosen
