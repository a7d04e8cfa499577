"""Escaping of users' names, values and source lines for display."""

import re
import sys

# Control characters, line separators, bidirectional overrides, and the surrogates of an undecodable file name.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CODE_SPAN = re.compile(r"(?<!\w)`(.+?)`(?![\w`])")  # The span can itself contain a backtick.


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with each control character as a Python escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_source_line(line: str) -> str:
    """Expand tabs, and escape the other control characters."""
    return escape_control_characters(line.replace("\t", "    "))


def escape_command(command: str) -> str:
    """Return a command from `format_command` on one line that Bash and Zsh parse to the same arguments."""
    if sys.platform == "win32":  # Its shells have no common escape syntax. Column lookup ignores whitespace.
        return escape_control_characters(" ".join(command.splitlines()))

    def quote_as_ansi_c(match: re.Match[str]) -> str:
        """Close the enclosing single quotes, insert a `$'...'` string, and reopen them."""
        escapes = "".join(f"\\x{byte:02x}" for byte in match[0].encode(errors="surrogateescape"))
        return f"'$'{escapes}''"

    return _CONTROL_CHARACTER.sub(quote_as_ansi_c, command)


def split_code_spans(text: str) -> list[tuple[str, bool]]:
    """Split `text` into escaped segments, each with whether it was enclosed in backticks."""
    segments = _CODE_SPAN.split(escape_control_characters(text))
    return [(segment, index % 2 == 1) for index, segment in enumerate(segments) if segment]
