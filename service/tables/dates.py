"""Dates and times as people write them. Instants are microseconds since 1970, in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from service.tables.options import DateOrder
from service.tables.stored import TIMESTAMP

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,?\s+)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"\s*(?P<half>[ap]m)?\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_USUAL = re.compile(r"\d{4}-\d\d-\d\d(?:[T ](?!24)\d\d:\d\d:\d\d(?:\.\d{1,6})?Z?)?")
_FORMS = [
    re.compile(date + _TIME)
    for date in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)(?P=mark)(?P<year>\d{4})",
        r"(?P<first>\d\d?)/(?P<other>\d\d?)/(?P<year>\d\d)",
        r"(?P<first>\d\d)(?P<mark>[-.])(?P<other>\d\d)(?P=mark)(?P<year>\d\d)",
        _WEEKDAY + r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /](?P<month>[a-z]{3,9})[.,]?[- /](?P<year>\d{4}|\d\d)",
        _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
    )
]


def to_instant(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


EARLIEST, LATEST = to_instant(datetime.min.replace(tzinfo=UTC)), to_instant(datetime.max.replace(tzinfo=UTC))


def readings(text: str) -> tuple[int | None, int | None]:
    """The instant if the day comes first, and if the month does. None where that gives no date."""
    if _USUAL.fullmatch(text):  # in a fifth of the time
        with suppress(ValueError):
            return (to_instant(datetime.fromisoformat(text).replace(tzinfo=UTC)),) * 2
    lowered = text.lower()
    match = next(filter(None, (form.fullmatch(lowered) for form in _FORMS)), None) if len(text) < 64 else None
    if match is None:
        return None, None
    parts = match.groupdict()
    if "first" in parts:
        return _instant(parts, parts["other"], parts["first"]), _instant(parts, parts["first"], parts["other"])
    instant = _instant(parts, parts["month"], parts["day"])
    return instant, instant


def parse_instant(text: str, order: DateOrder | None) -> int | None:
    """None unless the text is a date in that order or, with no order, has only one reading. 01.02.2024 is day first."""
    day_first, month_first = readings(text)
    if order:
        return day_first if order == "dmy" else month_first
    if "." in text[:3] and day_first is not None:
        return day_first
    possible = {day_first, month_first} - {None}
    return possible.pop() if len(possible) == 1 else None


def cast_iso(texts: pa.StringArray) -> pa.TimestampArray | None:
    """The quick way, for texts that are all ISO 8601, and all with or all without a zone."""
    for kind in (pa.timestamp("us"), TIMESTAMP):
        try:
            texts[:16].cast(kind)  # a cast that fails is slow
            instants = texts.cast(kind).cast(pa.int64())
        except pa.ArrowInvalid:
            continue
        return instants.cast(TIMESTAMP) if first_outside_calendar(instants) < 0 else None
    return None


def first_outside_calendar(instants: pa.Int64Array) -> int:
    """The position of an instant outside the years 1 to 9999, or -1."""
    values = instants.fill_null(0).to_numpy()
    outside = (values < EARLIEST) | (values > LATEST)
    return int(outside.argmax()) if outside.any() else -1


def _instant(parts: dict[str, str], month: str, day: str) -> int | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if parts["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    clock = hour, int(parts["minute"] or 0), int(parts["second"] or 0), int((parts["fraction"] or "").ljust(6, "0")[:6])
    offset = timedelta(hours=int(parts["zone_hours"] or 0), minutes=int(parts["zone_minutes"] or 0))
    try:
        local = datetime(year, _MONTHS.get(month) or int(month), int(day), *clock, tzinfo=UTC)
        return to_instant(local + offset if parts["sign"] == "-" else local - offset)
    except (ValueError, OverflowError):
        return None
