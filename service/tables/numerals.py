"""The one grammar of numbers as people write them: 1e-3, 1.234,5, 1 234, $5, (12.50), 12.50-, 7%.

A scan gives each cell a value and flags that say how it was written. What a column is, and what its doubtful cells
mean, is decided later from the flags of all its cells.
"""

from typing import NamedTuple

import numpy as np

from engine.arrays import Float64s, Int32s, UInt8s, UInt16s
from engine.jit import as_int64, index, inline, kernel, subroutine
from engine.simd import lane, load, prefetch
from service.tables.intrinsics import bytes_between, digit_groups, lowest_bit, multiply_add
from service.tables.spans import WINDOW, Spans

NUMBER = 1  # a blank cell has no flag at all
WORD = 2
FRACTION = 4  # has decimals or an exponent
POINT = 8  # makes sense only if the decimal mark is a point: 1.5, 1,234,567
COMMA = 16
DOUBTFUL_POINT = 32  # 1.234; the value takes it for a decimal mark
DOUBTFUL_COMMA = 64
LEADING_ZERO = 128
INEXACT = 256  # too many digits for the value to be right to the last bit
BEYOND_INT64 = 512
BEYOND_FLOAT32 = 1024
PERCENT = 2048
DOLLAR, EURO, POUND, YEN = CURRENCIES = 4096, 8192, 16384, 32768

FLOAT32_LIMIT = 2.0**128 - 2.0**103
"""The least number that rounds to infinity in float32."""

_MINUS, _PLUS, _OPEN, _CLOSE, _SPACE, _OTHER = (1 << bit for bit in range(16, 22))
_EXACT_DIGITS = 15  # of a whole number in float64
_EXACT_DECIMALS = 21
_AHEAD = 16
_MONEY = DOLLAR | EURO | POUND | YEN
_POWERS_OF_TEN = np.array([float(10**power) for power in range(309)])
_SIGNS = np.array([1.0, -1.0])
_DIGIT_BITS = np.array([0, 15], np.uint8).repeat(WINDOW)  # the window from N on keeps the last N digits of another
_ZERO, _DOT, _COMMA, _APOSTROPHE, _BLANK, _DASH, _PLUS_SIGN, _LOWER_E, _COLON = b"0.,' -+e:"
# Symbols by their UTF-8 bytes, read as one big-endian number.
_SYMBOLS = np.array(
    [
        (int.from_bytes(symbol.encode()), meaning)
        for symbols, meaning in {
            " \t\r\n\u00a0\u202f\u2009\u3000": _SPACE,
            "-\u2212\u2013": _MINUS,
            "+": _PLUS,
            "(": _OPEN,
            ")": _CLOSE,
            "%": PERCENT,
            "$": DOLLAR,
            "€": EURO,
            "£": POUND,
            "¥": YEN,
        }.items()
        for symbol in symbols
    ]
)


class Numerals(NamedTuple):
    flags: UInt16s  # (n_cells,)
    values: Float64s  # (n_cells,) NaN unless a number
    seen: int  # the union of the flags
    n_numbers: int


def scan_numerals(cells: Spans) -> Numerals:
    flags, values = np.empty(len(cells), np.uint16), np.empty(len(cells))
    return Numerals(flags, values, *_scan(cells.text, cells.starts, cells.ends, flags, values))


@kernel
def _scan(text: UInt8s, starts: Int32s, ends: Int32s, flags: UInt16s, values: Float64s) -> tuple[int, int]:
    seen = n_numbers = 0
    for cell in range(len(flags)):
        ahead = ends[index(min(cell + _AHEAD, len(flags) - 1))]  # a column's cells are a whole row apart
        prefetch(text, ahead)
        prefetch(text, ahead - WINDOW - 1)
        start, end = as_int64(starts[cell]), as_int64(ends[cell])
        if start == end:
            found, value = 0, np.nan
        elif _COLON <= text[index(start)] < 128:  # letters, mostly
            found, value = WORD, np.nan
        else:
            found, value = _parse_plain(text, start, end)
            if found == WORD and not _is_dashed_like_a_date(text, start, end):
                found, value = _parse_with_symbols(text, start, end)
        flags[cell], values[cell] = found, value
        seen |= found
        n_numbers += found & NUMBER
    return seen, n_numbers


@inline
def _is_dashed_like_a_date(text: UInt8s, start: int, end: int) -> bool:
    """As 2024-01-31 is, and no number."""
    has_digits = _is_digit(text, start + 8, end) and _is_digit(text, start, end)
    return has_digits and bool(text[index(start + 4)] == text[index(start + 7)] == _DASH)


@inline
def parse_numeral(text: UInt8s, start: int, end: int) -> tuple[int, float]:
    """Flags and value of text[start:end], which is not the end of the text."""
    flags, value = _parse_plain(text, start, end)
    return _parse_with_symbols(text, start, end) if flags == WORD else (flags, value)


@inline
def _parse_plain(text: UInt8s, start: int, end: int) -> tuple[int, float]:
    """A shortcut with no loop over characters, for -123.456 and -123,456. It gives WORD for anything else."""
    negative = text[index(start)] == _DASH
    start += negative
    length = end - start
    if not 0 < length <= _EXACT_DECIMALS + 2 or end <= WINDOW:
        return WORD, np.nan
    window = load(text, end - WINDOW, WINDOW)
    others = (bytes_between(window, _ZERO, _ZERO + 9) >> WINDOW - length) ^ (1 << length) - 1
    zero_first = text[index(start)] == _ZERO
    sign = _SIGNS[index(negative)]  # a branch here would be mispredicted half the time
    if not others and length <= _EXACT_DIGITS:
        groups = digit_groups(window & load(_DIGIT_BITS, length, WINDOW))
        return NUMBER | LEADING_ZERO * (zero_first & (length > 1)), sign * (lane(groups, 2) * 10**8 + lane(groups, 3))
    if (others & others - 1 != 0) | (others <= 1):
        return WORD, np.nan

    head = lowest_bit(others)
    mark, decimals = text[index(start + head)], length - head - 1
    after_mark = load(_DIGIT_BITS, decimals, WINDOW)
    before_mark = load(_DIGIT_BITS, length - 1, WINDOW) ^ after_mark  # taken one byte earlier, which closes the gap
    groups = digit_groups(window & after_mark | load(text, end - WINDOW - 1, WINDOW) & before_mark)
    if (mark | 2 != _DOT) | (lane(groups, 1) >= 900):  # a comma differs from a point in one bit
        return WORD, np.nan
    mantissa = (lane(groups, 1) * 10**8 + lane(groups, 2)) * 10**8 + lane(groups, 3)
    flags = NUMBER | _mark_flags(mark, (decimals == 3) & (head <= 3) & (zero_first == 0))
    if length <= _EXACT_DIGITS + 1:
        return flags, sign * (mantissa / _POWERS_OF_TEN[index(decimals)])
    return flags, sign * _divide(mantissa, decimals)


@inline
def _divide(mantissa: int, decimals: int) -> float:
    """mantissa / 10**decimals, correctly rounded even past 53 bits, because the remainder is found exactly."""
    power, rounded = _POWERS_OF_TEN[index(decimals)], float(mantissa)
    quotient = rounded / power
    remainder = multiply_add(-quotient, power, rounded) + (mantissa - int(rounded))
    return float(quotient + remainder / power)


@inline
def _mark_flags(mark: int, doubtful: bool) -> int:
    """By arithmetic, since a branch would be mispredicted. A comma's flags are twice a point's."""
    return int((POINT + (DOUBTFUL_POINT - POINT) * doubtful) * (1 + (mark != _DOT)) + FRACTION * (1 - doubtful))


@subroutine
def _parse_with_symbols(text: UInt8s, start: int, end: int) -> tuple[int, float]:
    before, at = _skip_symbols(text, start, end, _MINUS | _PLUS | _OPEN | _MONEY)
    if at == end and before == 0:
        return 0, np.nan
    flags, value, at = _parse_digits(text, at, end)
    after, at = _skip_symbols(text, at, end, _MINUS | _CLOSE | PERCENT | _MONEY)
    sign = (before | after) & (_MINUS | _PLUS | _OPEN)
    if at != end or flags == WORD or before & after & _MINUS:
        return WORD, np.nan
    if sign & (sign - 1) or (sign == _OPEN) != (after & _CLOSE != 0):
        return WORD, np.nan
    if after & PERCENT:
        flags |= INEXACT
    return flags | (before | after) & (PERCENT | _MONEY), -value if sign & (_MINUS | _OPEN) else value


@subroutine
def _skip_symbols(text: UInt8s, at: int, end: int, allowed: int) -> tuple[int, int]:
    """Pass spaces and allowed symbols, each at most once. Returns those found, and where they stop."""
    found = 0
    while at < end:
        symbol, after = _symbol(text, at, end)
        if symbol != _SPACE and not symbol & allowed & ~found:
            break
        found |= symbol & ~_SPACE
        at = after
    return found, at


@subroutine
def _symbol(text: UInt8s, at: int, end: int) -> tuple[int, int]:
    code = 0
    for last in range(at, min(at + 3, end)):
        code = code << 8 | text[index(last)]
        for known in range(len(_SYMBOLS)):
            if _SYMBOLS[known, 0] == code:
                return _SYMBOLS[known, 1], last + 1
        if code < 128:
            break
    return _OTHER, at


@inline
def _is_digit(text: UInt8s, at: int, end: int) -> bool:
    return bool(at < end and _ZERO <= text[index(at)] <= _ZERO + 9)


@inline
def _parse_digits(text: UInt8s, start: int, end: int) -> tuple[int, float, int]:
    """Read digits, separators and an exponent from `start`. Returns flags, the value and where it stops."""
    at = start
    mantissa = exponent = 0
    separators = first_separator = last_separator = 0
    head = run = 0  # digits before the first separator, and since the last
    while at < end:
        byte = as_int64(text[index(at)])
        after = at + 1
        if _ZERO <= byte <= _ZERO + 9:
            if mantissa < 10**17:
                mantissa = mantissa * 10 + byte - _ZERO
            else:
                exponent += 1
            run += 1
        else:
            if byte != _DOT and byte != _COMMA:
                if byte == _BLANK or byte > 127:
                    symbol, after = _symbol(text, at, end)
                    if symbol != _SPACE:
                        break
                elif byte != _APOSTROPHE:
                    break
                if not _is_digit(text, after, end):
                    break
            if separators == 0:
                head, first_separator = run, byte
            elif last_separator != first_separator or not (
                run == 3 or (run == 2 and byte == first_separator == _COMMA)
            ):
                return WORD, np.nan, at
            separators, last_separator, run = separators + 1, byte, 0
        at = after
    if head + run == 0:
        return WORD, np.nan, at

    flags = NUMBER
    zero_first = text[index(start)] == _ZERO
    could_be_groups = (head >= 1) & (head <= 3) & (zero_first == 0)
    if separators == 0:
        flags |= LEADING_ZERO * (zero_first & (run > 1))
    elif last_separator in (_DOT, _COMMA) and (separators == 1 or last_separator != first_separator):
        if separators > 1 and not could_be_groups:
            return WORD, np.nan, at
        exponent -= run
        flags |= _mark_flags(last_separator, could_be_groups & (separators == 1) & (run == 3))
    elif could_be_groups and run == 3 and last_separator == first_separator:
        flags |= POINT if last_separator == _COMMA else COMMA if last_separator == _DOT else 0
    else:
        return WORD, np.nan, at

    if at + 1 < end and text[index(at)] | 32 == _LOWER_E:
        sign = text[index(at + 1)]
        at += 1 + ((sign == _DASH) | (sign == _PLUS_SIGN))
        if not _is_digit(text, at, end):
            return WORD, np.nan, at
        written = 0
        while _is_digit(text, at, end):
            written = min(written * 10 + as_int64(text[index(at)]) - _ZERO, 10**9)
            at += 1
        exponent += -written if sign == _DASH else written
        doubt = flags & (DOUBTFUL_POINT | DOUBTFUL_COMMA)
        flags = flags & ~(doubt | LEADING_ZERO) | doubt // (DOUBTFUL_POINT // POINT) | FRACTION

    # Where the mantissa and the power of ten are both exact, so is their product or quotient.
    power = _POWERS_OF_TEN[index(min(abs(exponent), 308))]
    value = mantissa / power if exponent < 0 else mantissa * power
    if mantissa > 1 << 53 or abs(exponent) > 22:
        flags |= INEXACT
    just_fits = exponent == 1 and mantissa == 2**63 // 10 and text[index(at - 1)] < _ZERO + 8
    if value >= 2.0**63 and not (just_fits or (exponent == 1 and mantissa < 2**63 // 10)):
        flags |= BEYOND_INT64 | BEYOND_FLOAT32 * (value >= FLOAT32_LIMIT)
    return flags, value, at
