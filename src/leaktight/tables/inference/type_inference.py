"""Choice of each column's kind and parsers from its samples, and the expressions that convert all rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from leaktight.tables.columns import Column, ColumnKind
from leaktight.tables.inference.column_conversion import ColumnConversion, ColumnRequest
from leaktight.tables.inference.dates import DATETIME, parse_dates
from leaktight.tables.inference.digit_dates import parse_digit_dates
from leaktight.tables.inference.epoch_dates import NUMERIC_DATE_WARNING, is_possible_epoch_date, parse_epoch_dates
from leaktight.tables.inference.locale_formats import FormatResolver
from leaktight.tables.inference.numbers import MAX_EXACT_INTEGER, parse_numbers
from leaktight.tables.inference.parsing import ColumnSample, ParseResult, ValueParser
from leaktight.tables.inference.strings import build_string_conversion
from leaktight.tables.inference.vectors import VECTOR_DTYPE, parse_vectors
from leaktight.tables.io import Source
from leaktight.tables.missing import STRING_MISSING_TOKENS
from leaktight.tables.options import ReadOptions

type _ResultsByTable = dict[int, list[ParseResult]]

_PARSE_BY_KIND: dict[ColumnKind, Callable[[ColumnSample], list[ParseResult]]] = {
    "date": parse_dates,
    "number": parse_numbers,
    "vector": parse_vectors,
}
_NULL_PARSER = ValueParser(lambda _: pl.lit(None), "")
# Among at least `_MIN_PARSED_VALUES` parsed values, a few distinct unparsed strings (the larger of the two limits) are
# missing values. Among fewer, as in "1", "2", "3+", all are the levels of a category.
_MIN_PARSED_VALUES, _MAX_FAILURE_COUNT, _MAX_FAILURE_FRACTION = 20, 3, 0.01
_MAX_INSPECTED_FAILURES = 1_000  # Per table. It bounds the time.


def infer_conversions(
    requests: Sequence[ColumnRequest], sources: Sequence[Source], options: ReadOptions
) -> list[ColumnConversion]:
    """Return one conversion for each request. Unambiguous columns resolve the locale formats of ambiguous ones."""
    inferred = [_infer_kind(request) for request in requests]
    table_formats = [
        {results[index][0].parser.locale_format for _, results in inferred if len(results.get(index, ())) == 1} - {None}
        for index in range(len(sources))
    ]
    all_formats = set().union(*table_formats)
    resolvers = [
        FormatResolver(source, table_formats[index], all_formats, options) for index, source in enumerate(sources)
    ]
    return [
        _build_conversion(request, kind, results, resolvers) if results else build_string_conversion(request, sources)
        for request, (kind, results) in zip(requests, inferred, strict=True)
    ]


def _infer_kind(request: ColumnRequest) -> tuple[ColumnKind, _ResultsByTable]:
    """Return the first kind that every table's sample parses as, and the results. Strings have no results."""
    samples = {index: sample for index, sample in request.samples.items() if len(sample.non_missing)}
    if request.known_column:
        kinds = [kind for kind in _PARSE_BY_KIND if kind == request.known_column.kind]
    elif samples:
        kinds = list(_PARSE_BY_KIND)
    else:
        kinds = [] if _has_numeric_only_tokens(request) else ["number"]
    for kind in kinds:
        results = {index: _PARSE_BY_KIND[kind](sample) for index, sample in samples.items()}
        if kind == "date":
            unparsed = {index: sample for index, sample in samples.items() if not results[index]}
            digit_results = parse_digit_dates(request, unparsed, has_other_dates=any(results.values()))
            results |= digit_results
            if request.is_time and not _is_acceptable(request, kind, digit_results):
                return "category", {}  # As numbers, the valid dates would be out of order.
            if request.decode_numeric_dates and not (request.is_label or request.is_key):
                unparsed = {index: sample for index, sample in samples.items() if not results[index]}
                results |= parse_epoch_dates(request.name, unparsed, is_known_date=any(results.values()))
        if all(results.values()) and _is_acceptable(request, kind, results):
            empty = pl.Series(dtype=pl.String)
            return kind, {
                index: results.get(index, [ParseResult(_NULL_PARSER, empty, empty)]) for index in request.samples
            }
    return "category", {}


def _has_numeric_only_tokens(request: ColumnRequest) -> bool:
    """Return whether a sample has a token, such as "nil", that is a missing value only among numbers and dates."""
    tokens = {token.strip() for sample in request.samples.values() for token in sample.missing_tokens}
    return not tokens.issubset(STRING_MISSING_TOKENS)


def _is_acceptable(request: ColumnRequest, kind: ColumnKind, results: _ResultsByTable) -> bool:
    """Return whether the tables agree on a vector's length, or whether all unparsed values can be read as missing."""
    best_results = [table_results[0] for table_results in results.values()]
    if kind == "vector":
        return len({result.parser.description for result in best_results}) <= 1
    failures = {
        str(value).strip() for result in best_results for value in result.failures.to_list()[:_MAX_INSPECTED_FAILURES]
    }
    if request.known_column:
        return failures.issubset(request.known_column.missing_tokens)
    parsed_count = max((len(result.values) for result in best_results), default=0)
    has_many_values = parsed_count >= _MIN_PARSED_VALUES
    if request.is_label and not has_many_values and _has_numeric_only_tokens(request):
        return False
    has_few_failures = len(failures) <= max(_MAX_FAILURE_COUNT, parsed_count * _MAX_FAILURE_FRACTION)
    return not failures or (has_many_values and has_few_failures and not request.is_key)


def _build_conversion(
    request: ColumnRequest, kind: ColumnKind, candidates: _ResultsByTable, resolvers: Sequence[FormatResolver]
) -> ColumnConversion:
    name, samples = request.name, request.samples
    known_format = request.known_column.locale_format if request.known_column else None
    choices = {
        index: resolvers[index].choose_format(name, samples[index], table_candidates, known_format)
        for index, table_candidates in candidates.items()
    }
    results = {index: choice.result for index, choice in choices.items()}
    non_empty = {index: result for index, result in results.items() if len(result.values)}
    is_integer = kind == "number" and all(_are_integers(result.values) for result in non_empty.values())
    dtype = {"date": DATETIME, "vector": VECTOR_DTYPE}.get(kind, pl.Int64() if is_integer else pl.Float64())
    has_float32 = any(samples[index].values.dtype == pl.Float32 for index in non_empty)
    value_builders, failure_builders, native_dtypes, missing_tokens = {}, {}, {}, set[str]()
    for index, result in results.items():
        sample, parser = samples[index], result.parser
        raw_value = sample.get_expr(resolvers[index].source.raw_keys[name])
        value_builders[index] = partial(_build_value_expr, raw_value, result, dtype, has_float32=has_float32)
        tolerated_values = [*sample.missing_tokens, *result.failures.to_list()]
        tokens = tolerated_values if sample.is_text else []
        missing_tokens.update(token.strip() for token in tokens)
        if not parser.is_infallible or (is_integer and result.values.dtype.is_float()):
            failure_builders[index] = partial(_build_failure_expr, request.key, raw_value, sample, tolerated_values)
        if parser.native_dtype and not (tokens or has_float32):
            native_dtypes[index] = parser.native_dtype if is_integer else dtype
    conversion = ColumnConversion(
        _build_column(request, kind, [result.parser for result in non_empty.values()], missing_tokens),
        dtype,
        value_builders,
        failure_builders,
        native_dtypes,
        ambiguities=[choice for choice in choices.values() if choice.ambiguity],
        failures=sorted({str(value).strip() for result in results.values() for value in result.failures.to_list()}),
        is_empty=not non_empty,
    )
    if kind == "number" and non_empty and is_possible_epoch_date(name, non_empty[min(non_empty)].values):
        return replace(conversion, warning=NUMERIC_DATE_WARNING)
    return conversion


def _build_value_expr(raw_value: pl.Expr, result: ParseResult, dtype: pl.DataType, *, has_float32: bool) -> pl.Expr:
    value = result.parser.parse(raw_value)
    if dtype == pl.Int64 and result.values.dtype.is_float():
        value = pl.when(value == value.floor(), value.abs() <= MAX_EXACT_INTEGER).then(value)
    elif dtype == pl.Float64:
        # If one table stores Float32, its 0.1 equals the 0.1 of another table only at that precision.
        value = value.cast(pl.Float32) if has_float32 else value
        return value.cast(dtype).fill_nan(None)
    return value.cast(dtype, strict=False)


def _build_failure_expr(
    key: str, raw_value: pl.Expr, sample: ColumnSample, tolerated_values: Sequence[object]
) -> pl.Expr:
    """Return whether the typed column `key` is null where `raw_value` is neither missing nor tolerated."""
    is_failure = pl.col(key).is_null() & raw_value.is_not_null()
    if sample.values.dtype.is_float():
        is_failure &= raw_value.is_not_nan()
    return is_failure & ~raw_value.is_in(tolerated_values) if tolerated_values else is_failure


def _build_column(
    request: ColumnRequest, kind: ColumnKind, parsers: list[ValueParser], missing_tokens: set[str]
) -> Column:
    raw_dtypes = [sample.values.dtype for sample in request.samples.values()]
    locale_formats = [parser.locale_format for parser in parsers if parser.locale_format]
    return Column(
        request.name,
        request.key,
        kind,
        read_as="; ".join(dict.fromkeys(parser.description for parser in parsers)) or "empty",
        locale_format=locale_formats[0] if locale_formats else None,
        missing_tokens=tuple(sorted(missing_tokens - {""})),
        mixed=len(set(locale_formats)) > 1 or len(set(raw_dtypes)) > 1,
        zone=getattr(raw_dtypes[0], "time_zone", None),
        epoch_encoding=parsers[0].epoch_encoding if parsers else None,
    )


def _are_integers(values: pl.Series) -> bool:
    if not values.dtype.is_float():
        return True
    # Testing the first value spares most float columns a query.
    return bool(values[0].is_integer() and ((values == values.floor()) & (values.abs() <= MAX_EXACT_INTEGER)).all())
