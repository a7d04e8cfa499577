"""Parsers for dates. The strftime formats of strings are inferred from their values."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import partial

import polars as pl

from leaktight.tables.inference.date_normalization import build_date_normalizer
from leaktight.tables.inference.parsing import ColumnSample, ParseFunction, ParseResult, ValueParser, apply_to_series

DATETIME = pl.Datetime("us")

_MONTH_NAMES = "january february march april may june july august september october november december"
_DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_DIRECTIVE_BY_WORD = {
    word: directive
    for names, directive in ((_MONTH_NAMES, "%B"), (_DAY_NAMES, "%A"))
    for name in names.split()
    for word in (name, name[:3])
}
_TIME_SUFFIX = re.compile(
    r"(?P<separator>T|[ ,_]+(at |- )?|(?<=\d{4}):)\d\d?:\d\d(?P<seconds>:\d\d(\.\d+)?)?"
    r"(?P<meridiem> ?[ap]m)?(?P<zone> ?(Z|[+-]\d\d(:?\d\d)?))?$",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(r"\d+([-/.] ?)\d+\1\d+\.?|\d{4}[-/]\d\d|\d\d?/\d{4}|(\d+[年月日년월일] ?){3}")
_MAX_DATE_LENGTH = len("Wednesday, 22 September 2021 at 10:00:00.000000000 PM +00:00")
# Not a number, but with two consecutive digits.
_POSSIBLE_DATE = re.compile(rf"(?![-+]?\d*\.?\d*$)(?=.*\d\d).{{6,{_MAX_DATE_LENGTH}}}")
_MAX_FORMATS, _MAX_SEARCHED_VALUES = 8, 100  # Formats per column, and values tried for each. They bound the time.
_COMPACT_DATES = range(1900_00_00, 2100_00_00)  # %Y%m%d as integers.
_MIN_DATE = datetime(1000, 1, 1)  # %Y would otherwise read the 20 of 1/2/20 as the year 20.


def parse_dates(sample: ColumnSample) -> list[ParseResult]:
    """Return the best interpretations of `sample` as dates. There are several if the field order is ambiguous."""
    if sample.values.dtype in (pl.Date, pl.Datetime):
        return [sample.try_parser(ValueParser(_cast_to_utc, "dates", is_infallible=True))]
    if _has_compact_dates(sample):
        result = sample.try_parser(ValueParser(_parse_compact_date, "dates as %Y%m%d"))
        return [result] if result.failures.is_empty() else []
    if not sample.is_mostly(_POSSIBLE_DATE.fullmatch):
        return []
    normalize, texts = build_date_normalizer(sample.non_missing)
    if not ColumnSample(texts).is_mostly(lambda text: _infer_format(text, "dmy")):
        return []
    formats_by_order = {order: _infer_formats(texts, order) for order in ("dmy", "mdy", "ymd")}
    parsers = (_build_parser(normalize, formats, order) for order, formats in formats_by_order.items() if formats)
    return sample.try_parsers(parsers)


def _cast_to_utc(value: pl.Expr) -> pl.Expr:
    return value.cast(DATETIME)  # The cast drops the time zone and preserves the instant.


def _has_compact_dates(sample: ColumnSample) -> bool:
    if sample.is_text:
        return all(re.fullmatch(r"(19|20)\d{6}(\.0)?", text) for text in sample.head_strings)
    return sample.values.dtype.is_numeric() and bool(_COMPACT_DATES.start < sample.non_missing[0] < _COMPACT_DATES.stop)


def _parse_compact_date(value: pl.Expr) -> pl.Expr:
    digits = value.cast(pl.String).str.extract(r"^\s*((?:19|20)\d{6})(?:\.0+)?\s*$")
    return _parse_with_formats(digits, ["%Y%m%d"])


def _build_parser(normalize: ParseFunction, formats: list[str], order: str) -> ValueParser:
    description = "dates as " + " or ".join(formats).replace("%.f", "").replace("%#z", "%z")
    depends_on_order = any("%m" in pattern and "%d" in pattern and pattern[:2] != "%Y" for pattern in formats)
    return ValueParser(
        lambda value: _parse_with_formats(normalize(value), formats), description, order if depends_on_order else None
    )


def _parse_with_formats(text: pl.Expr, formats: Sequence[str]) -> pl.Expr:
    dates = [_cast_to_utc(text.str.to_datetime(pattern, time_unit="us", strict=False)) for pattern in formats]
    return pl.coalesce(pl.when(date >= _MIN_DATE).then(date) for date in dates)


def _infer_formats(texts: pl.Series, order: str) -> list[str]:
    """Return formats that parse as many of `texts` as possible, with day, month and year in `order`."""
    formats: list[str] = []
    for _ in range(_MAX_FORMATS):
        patterns = (
            _infer_format(text, order) for text in texts.head(_MAX_SEARCHED_VALUES) if len(text) <= _MAX_DATE_LENGTH
        )
        if not (new_format := next((pattern for pattern in patterns if pattern and pattern not in formats), None)):
            break
        formats.append(new_format)
        dates = apply_to_series(partial(_parse_with_formats, formats=[new_format]), texts)
        texts = texts.filter(dates.is_null())
    return formats


def _infer_format(text: str, order: str) -> str | None:
    """Return the strftime format of one date, which may end in a time."""
    time = _TIME_SUFFIX.search(text)
    date_format = _infer_date_format(text[: time.start()] if time else text, order)
    if not (date_format and time):
        return date_format
    meridiem, zone = re.sub("[a-zA-Z]+", "%p", time["meridiem"] or ""), re.sub("[^ ]+", "%#z", time["zone"] or "")
    hours, seconds = "%I" if meridiem else "%H", ":%S%.f" if time["seconds"] else ""
    return f"{date_format}{time['separator']}{hours}:%M{seconds}{meridiem}{zone}"


def _infer_date_format(text: str, order: str) -> str | None:
    word_directives = [_DIRECTIVE_BY_WORD.get(word.lower()) for word in re.findall("[A-Za-z]+", text)]
    widths = [len(digits) for digits in re.findall("[0-9]+", text)]
    if None in word_directives or "%" in text or not (word_directives or _NUMERIC_DATE.fullmatch(text)):
        return None
    if re.fullmatch(r"[A-Za-z]{3}-\d\d", text) and word_directives == ["%B"]:
        return "%B-%y"  # Spreadsheets write a month and year in this way. They put a day before the month.
    fields = _infer_numeric_fields(widths, order, has_month_name="%B" in word_directives)
    if not fields or ("y" in fields and re.fullmatch(r"(\d\.\d+|\d+\.\d)\.\d+", text)):
        return None  # 1.2.10 is a version number.
    remaining_fields = iter(fields)
    return re.sub(
        "[A-Za-z]+|[0-9]+", lambda token: _DIRECTIVE_BY_WORD.get(token[0].lower()) or f"%{next(remaining_fields)}", text
    )


def _infer_numeric_fields(widths: list[int], order: str, *, has_month_name: bool) -> str | None:
    """Return one directive letter for each run of digits. In `shape`, "n" is a run of one or two digits."""
    shape = "".join({1: "n", 2: "n", 4: "Y"}.get(width, "?") for width in widths)
    if has_month_name:
        return {"Y": "Y", "Yn": "Yd", "nY": "dY", "nn": "dy"}.get(shape)
    if shape == "nnn":
        return order if widths[order.index("y")] == 2 else None
    if shape == "nnY":
        return None if order == "ymd" else order.replace("y", "Y")
    return {"Ynn": "Ymd", "Yn": "Ym", "nY": "mY"}.get(shape)
