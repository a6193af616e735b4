"""One sheet of an Excel workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from service.tables.cells import cell_text
from service.tables.errors import UnreadableFileError, quote, quote_some
from service.tables.layout import HEAD_ROWS, TextBlock, find_layout
from service.tables.source import Source
from service.tables.typed import from_values, text_column

_ROWS_PER_BLOCK = 1 << 15
_BYTES_PER_CELL = 8
_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d{1,12})""")
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, OSError)


class WorkbookTable:
    def __init__(self, source: Source, is_feature: Callable[[str], bool] | None = None) -> None:
        self._rows = rows = _read_sheet(source)
        head = [[cell_text(value) for value in row] for row in rows[: HEAD_ROWS + (source.options.skip_rows or 0)]]
        self.names, self._start = find_layout(head, source, is_feature)
        footer = source.understood.skipped_footer = source.options.skip_footer or 0
        while footer and len(rows) > self._start:
            footer -= any(value != "" for value in rows.pop())

    def parts(self) -> Iterator[Callable[[], TextBlock]]:
        for start in range(self._start, len(self._rows), _ROWS_PER_BLOCK):
            yield partial(self._block, start)

    def _block(self, start: int) -> TextBlock:
        def place(row: int) -> str:
            return f"row {start + row + 1}"

        rows = self._rows[start : start + _ROWS_PER_BLOCK]
        columns = zip(self.names, zip(*rows, strict=True), strict=True)
        return TextBlock([text_column(from_values(name, values, place)) for name, values in columns], len(rows), place)


def _read_sheet(source: Source) -> list[list[Any]]:
    """Rows from the sheet's first, so that their numbers are the ones that Excel shows."""
    content = io.BytesIO()
    for chunk in source.chunks():
        content.write(chunk)
        source.check_document(content.tell())
    wanted = source.options.sheet
    try:
        _check_size(source, zipfile.ZipFile(content))
        content.seek(0)
        workbook = CalamineWorkbook.from_filelike(content)
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        chosen = None
        for sheet in sheets:
            if sheet.name == wanted if wanted else sheet.visible == SheetVisibleEnum.Visible:
                cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                if cells.height > 1 and (chosen is None or cells.width > 1):
                    chosen = cells
                if chosen is not None and chosen.width > 1:  # a single column may be only a cover sheet
                    break
        if chosen is not None:
            source.understood.sheet = chosen.name
            source.understood.other_sheets = [sheet.name for sheet in sheets if sheet.name != chosen.name]
            return chosen.to_python(skip_empty_area=False)
    except _DAMAGE as error:
        raise UnreadableFileError(
            f"The file is not a readable xlsx workbook: {quote(str(error))}. Save it again."
        ) from None
    raise UnreadableFileError(
        f"The workbook has no sheet{f' called {quote(wanted)}' if wanted else ''} with a table in it. "
        f"Set `sheet` to one of {quote_some([sheet.name for sheet in sheets])}."
    )


def _check_size(source: Source, archive: zipfile.ZipFile) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell in a tiny file could take all memory."""
    unpacked = sum(member.file_size for member in archive.infolist())
    source.check_unpacked(unpacked)
    source.check_document(unpacked)
    if "xl/workbook.xml" not in archive.namelist():
        raise UnreadableFileError("The file is a zip archive, not an xlsx workbook. Unpack it, or pack it with gzip.")
    for member in archive.infolist():
        height = width = 0
        with archive.open(member) as file:
            tail = b""
            while chunk := file.read(1 << 20):
                if references := _REFERENCE.findall(tail + chunk):
                    letters, numbers = map(set, zip(*references, strict=True))
                    height = max(height, *map(int, numbers))
                    width = max(width, *map(_column_number, letters))
                tail = chunk[-64:]
        source.check_document(height * width * _BYTES_PER_CELL)


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters.upper()[:8], 0)
