"""Resolution of ambiguous date orders and decimal marks, as in 01/02/2020 and 1,234."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from leaktight.tables.inference.parsing import ColumnSample, ParseResult, apply_to_series
from leaktight.tables.io import Source
from leaktight.tables.options import ReadOptions, format_read_option

_MIN_YEAR_COUNT_RATIO = 2  # Days that are misread as years give over this many times as many distinct years.


@dataclass(frozen=True)
class FormatChoice:
    """The chosen `result`, with an error message if the format is ambiguous.

    `preserves_order` is set if both interpretations sort the rows identically.
    """

    result: ParseResult
    ambiguity: str | None = None
    preserves_order: bool = False


@dataclass(frozen=True)
class FormatResolver:
    """`table_formats` are those of the unambiguous columns of `source`, and `all_formats` those of all sources."""

    source: Source
    table_formats: Collection[str | None]
    all_formats: Collection[str | None]
    options: ReadOptions

    def choose_format(
        self, name: str, sample: ColumnSample, results: Sequence[ParseResult], known_format: str | None
    ) -> FormatChoice:
        """Choose by the `read` options, then by `known_format`, then by other columns, and then by convention."""
        if len(results) == 1:
            return FormatChoice(results[0])
        is_date = results[0].values.dtype.is_temporal()
        # Spreadsheets separate cells with semicolons in locales whose decimal mark is the comma.
        has_semicolons = self.source.dialect is not None and self.source.dialect.separator == ";"
        fallback_formats = self.all_formats if is_date or has_semicolons else {"."}
        option_formats = {self.options.dates, self.options.decimal}
        for formats in (option_formats, {known_format}, self.table_formats, fallback_formats):
            if is_date and formats is self.table_formats:
                results = _filter_by_year_count(results)
            if len(matches := [result for result in results if result.parser.locale_format in formats]) == 1:
                return FormatChoice(matches[0])
        return FormatChoice(results[0]) if len(results) == 1 else self._build_ambiguous_choice(name, sample, results)

    def _build_ambiguous_choice(self, name: str, sample: ColumnSample, results: Sequence[ParseResult]) -> FormatChoice:
        """Accept only values that parse both ways. Any other then fails, joins the sample and resolves the format."""
        is_date = results[0].values.dtype.is_temporal()
        first, second = (sorted(results, key=_compute_max_interval) if is_date else results)[:2]
        parse_first, parse_second = first.parser.parse, second.parser.parse
        differs = apply_to_series(lambda value: parse_first(value) != parse_second(value), sample.non_missing)
        example = str(sample.non_missing.filter(differs)[0]).strip()
        formats = (str(result.parser.locale_format) for result in (first, second))
        message = (
            f'In {self.source.label}, "{example}" in the column "{name}" can be read in two ways, '
            f"and no other value determines the {'date order' if is_date else 'decimal mark'}."
            f"\nSpecify it: {format_read_option('dates' if is_date else 'decimal', *formats)}."
        )
        parser = replace(
            first.parser,
            parse=lambda value: pl.when(parse_second(value).is_not_null()).then(parse_first(value)),
            native_dtype=None,
        )
        preserves_order = is_date and first.values.rank().equals(second.values.rank())
        return FormatChoice(sample.try_parser(parser), message, preserves_order)


def _filter_by_year_count(results: Sequence[ParseResult]) -> Sequence[ParseResult]:
    """Choose between year-first and year-last dates, as in 21-03-15, if one gives far fewer distinct years."""
    year_first = [result for result in results if result.parser.locale_format == "ymd"]
    year_last = [result for result in results if result.parser.locale_format != "ymd"]
    if not (year_first and year_last):
        return results
    first_count, last_count = (group[0].values.dt.year().n_unique() for group in (year_first, year_last))
    if _MIN_YEAR_COUNT_RATIO * first_count < last_count:
        return year_first
    return year_last if _MIN_YEAR_COUNT_RATIO * last_count < first_count else results


def _compute_max_interval(result: ParseResult) -> int:
    """Return the longest interval between consecutive dates, in seconds."""
    return int(result.values.dt.epoch("s").sort().diff().fill_null(0).to_numpy().max(initial=0))
