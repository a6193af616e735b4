"""Why a table was refused, and how a message points at the place."""

from collections.abc import Callable, Sequence

from service.errors import InvalidInputError, TooLargeError

Place = Callable[[int], str]
"""Words for where a row of a batch is in the user's file, such as "line 12"."""


class UnreadableFileError(InvalidInputError):
    code = "unreadable_file"


class AmbiguousFileError(InvalidInputError):
    code = "ambiguous_file"


class ColumnError(InvalidInputError):
    code = "invalid_column"


class CellError(InvalidInputError):
    code = "invalid_value"


class LimitError(TooLargeError):
    @classmethod
    def past(cls, what: str, setting: str, limit: int, remedy: str = "Send less") -> "LimitError":
        return cls(f"{what} is past the limit of {limit:,}. {remedy}, or raise BOOSTYARD_{setting.upper()}.")


def rows_from(first: int) -> Place:
    """The place of rows in a batch that has `first` rows before it."""
    return lambda row: f"row {first + row + 1}"


by_row = rows_from(0)


def quote(value: object) -> str:
    """A user's value, short and with control characters escaped, so that it is safe in a message or a log."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = repr(value[:80]) if isinstance(value, str) else str(value)
    return text if len(text) <= 70 else f"{text[:67]}..."


def quote_some(values: Sequence[object], shown: int = 5) -> str:
    listed = ", ".join(map(quote, values[:shown]))
    return listed if len(values) <= shown else f"{listed} and {len(values) - shown:,} more"


def cell_at(column: str, place: str, value: object) -> str:
    return f"Column {quote(column)}, {place}: {quote(value)}"
