"""Reading and writing files. A file that the program wrote is read back with its lineage."""

from leaktight.dataflow.semantics import CallForm, Effect, get_effect, split_names
from leaktight.linter.domain.conversion import flatten_values, get_strings
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import NONE, Constant, Container, Value
from leaktight.linter.handlers.windows import mark_time_order

# These keywords change how a file is parsed, but not which of its rows are read.
_PARSING_KEYWORDS = split_names(
    "sep delimiter header names index_col usecols parse_dates dtype encoding na_values low_memory"
)


def handle_read(call: AbstractCall) -> Value:
    if (content := call.state.files.get(call.get_argument(0))) is not None:
        return content.copy_with() if isinstance(content, AbstractFrame) else content
    effect = get_effect(call.name, CallForm.FUNCTION)
    frame = AbstractFrame(kind=ValueKind.TABLE if effect is Effect.READ_TABLE else ValueKind.UNKNOWN)
    source_arguments = [*call.args, *(value for name, value in call.keywords.items() if name not in _PARSING_KEYWORDS)]
    if all(isinstance(value, Constant) for value in source_arguments):  # The same arguments read the same rows.
        first_read = call.state.files.setdefault((call.name, *source_arguments), frame)
        if isinstance(first_read, AbstractFrame):
            frame = AbstractFrame(first_read.rows, frame.kind)
    date_columns, index_column = call.get_argument("parse_dates"), call.get_argument("index_col")
    for name in get_strings(date_columns) or []:
        frame.columns[name] = frame.get_column(name).with_flag(LineageFlag.DATE)
    if _is_date_index(index_column, date_columns) or effect is Effect.FETCH_PRICES or call.package == "yfinance":
        frame.kind = ValueKind.TABLE
        mark_time_order(frame)
    return frame


def _is_date_index(index_column: Value | None, date_columns: Value | None) -> bool:
    if index_column is None or date_columns is None:
        return False
    return date_columns == Constant(True) or index_column in flatten_values([date_columns])


def handle_write_method(call: AbstractCall, frame: AbstractFrame) -> Value:
    call.state.files[call.get_argument(0, "path", "path_or_buf") or NONE] = frame.copy_with()
    return NONE


def handle_write_function(call: AbstractCall) -> Value:
    """Handle `joblib.dump(value, path)`, and NumPy's and SciPy's `save(path, array)`."""
    value, path = call.get_argument(0), call.get_argument(1)
    if call.package in ("numpy", "scipy"):
        value, path = path, value
    if value and path:
        call.state.files[path] = value.copy_with() if isinstance(value, AbstractFrame) else value
    return NONE


def handle_open(call: AbstractCall) -> Value:
    """Represent a file object by its path, so that what is written to it can be read back."""
    path = call.get_argument(0, "file")
    is_written = "w" in str(call.get_constant(1, "mode")) or path in call.state.files
    return path if path and not isinstance(path, Container) and is_written else AbstractFrame()
