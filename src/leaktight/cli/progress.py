"""Progress messages on stderr."""

import logging
import shutil
import sys
import time

lazy from leaktight.reporting.escaping import escape_source_line

MIN_LOG_INTERVAL_SECONDS = 10  # A short command then writes no progress to a log file.
_ANSI_CLEAR_LINE = "\r\x1b[K"


class ProgressHandler(logging.Handler):
    """Rewrites one line on a terminal. On any other stream, appends at most one line per interval."""

    def __init__(self) -> None:
        super().__init__()
        self._last_log_time = time.monotonic()
        self._is_line_visible = False

    def install_on_logger(self) -> None:
        logger = logging.getLogger("leaktight")
        logger.addHandler(self)
        logger.setLevel(logging.INFO)
        logger.propagate = False  # The root logger's handlers belong to the traced script.
        if sys.platform == "win32":  # The legacy console prints ANSI escape codes literally by default.
            from colorama import just_fix_windows_console

            just_fix_windows_console()

    def emit(self, record: logging.LogRecord) -> None:
        line = escape_source_line(record.getMessage()) + "..."
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(_ANSI_CLEAR_LINE + line[:width], end="", file=sys.stderr, flush=True)
            self._is_line_visible = True
        elif time.monotonic() - self._last_log_time > MIN_LOG_INTERVAL_SECONDS:
            print(line, file=sys.stderr, flush=True)
            self._last_log_time = time.monotonic()

    def clear_line(self) -> None:
        if self._is_line_visible:
            print(_ANSI_CLEAR_LINE, end="", file=sys.stderr, flush=True)
            self._is_line_visible = False


PROGRESS_HANDLER = ProgressHandler()
