"""JSON Lines, and JSON that holds an array of records."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, batched
from pathlib import Path

import polars as pl

from leaktight.core import LeaktightError
from leaktight.tables.io.compression import decompress_file
from leaktight.tables.io.text import inspect_text_file, open_lines
from leaktight.tables.limits import MAX_JSON_LINE_LENGTH, MAX_NESTING_DEPTH, MAX_UNSTREAMED_BYTES, enforce_limit
from leaktight.tables.options import ReadOptions
from leaktight.tables.temporary_files import create_temporary_path

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([][{}])')
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')
_VALUE_START = re.compile(r"[^\s,:\]}]")
_DECODER = json.JSONDecoder(parse_int=str, strict=False)
_DEPTH_CHANGES = {"[": 1, "{": 1, "]": -1, "}": -1, "": 0}


@dataclass(frozen=True)
class JsonRows:
    """The source text of each record in an uncompressed JSON or JSON Lines file."""

    path: Path
    encoding: str
    is_array: bool

    def read_rows(self) -> Iterator[str]:
        with open_lines(self.path, self.encoding, str(self.path), MAX_JSON_LINE_LENGTH) as lines:
            stripped = filter(None, (line.strip("\ufeff \t\r\n") for line in lines))
            yield from _split_values("".join(stripped)) if self.is_array else stripped


def split_members(record: str) -> dict[str, str]:
    """Map each key of a JSON object to the source text of its value."""
    return {json.loads(key): value for key, value in batched(_split_values(record), 2, strict=True)}


def _split_values(container: str) -> Iterator[str]:
    """Yield the source text of an array's elements, or of an object's keys and values."""
    end = 1
    while container[0] in "[{" and (start := _VALUE_START.search(container, end)):
        _, end = _DECODER.raw_decode(container, start.start())
        yield container[start.start() : end]


def scan_records(path: Path, options: ReadOptions) -> tuple[pl.LazyFrame, JsonRows]:
    """Scan a copy that is valid JSON in UTF-8. The depth is checked first, since deep nesting crashes Polars."""
    label, uncompressed_path, copy_path = str(path), decompress_file(path), create_temporary_path(".json")
    encoding, _ = inspect_text_file(uncompressed_path, options.encoding, label)
    depth, is_array = 0, None
    with (
        open_lines(uncompressed_path, encoding, label, MAX_JSON_LINE_LENGTH) as lines,
        copy_path.open("w", encoding="utf-8") as output,
    ):
        for line in filter(None, (line.strip("\ufeff \t\r\n") for line in lines)):
            is_array = line.startswith("[") if is_array is None else is_array
            if is_array or line.count("[") + line.count("{") > MAX_NESTING_DEPTH:
                depth_changes = map(_DEPTH_CHANGES.__getitem__, _STRING_OR_BRACKET.findall(line))
                depths = list(accumulate(depth_changes, initial=depth))
                enforce_limit(MAX_NESTING_DEPTH, max(depths), label, "levels of nesting", "Flatten it.")
                depth = depths[-1]
            if "NaN" in line or "Infinity" in line:  # Python writes these, though JSON has neither.
                line = _STRING_OR_NAN.sub(lambda match: match[1] or "null", line)
            output.write(f"{line}\n")
    original = JsonRows(uncompressed_path, encoding, bool(is_array))
    if is_array is None:
        return pl.LazyFrame(), original
    if not is_array:
        rows = pl.scan_ndjson(copy_path, infer_schema_length=None)
        dtypes = rows.collect_schema().dtypes()
        if dtypes and all(dtype.is_nested() for dtype in dtypes) and len(rows.head(2).collect()) < 2:
            raise LeaktightError(
                f"{label} holds one object, not rows. Write one object for each row, as pandas' "
                'to_json(orient="records") does.'
            )
        return rows, original
    enforce_limit(MAX_UNSTREAMED_BYTES, copy_path.stat().st_size, label, "bytes", "Save it as JSON Lines.")
    return pl.read_json(copy_path, infer_schema_length=None).lazy(), original
