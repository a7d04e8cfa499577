"""An irregular row has the same effect at any position in a file."""

import pytest

from leaktight import LeaktightError
from leaktight.tables import read_table


def read_with_last_line(directory, line):
    path = directory / "table.csv"
    path.write_text("name,label\n" + '"a, b",yes\n' * 2_000 + line + "\n")
    return read_table(path)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('c, "no"', ("c", "no")),
        ('"c" ,no', ("c", "no")),
        ('5" pipe,no', ('5" pipe', "no")),
        ('"say ""c""",""', ('say "c"', None)),
    ],
)
def test_late_quotes_are_parsed(tmp_path, line, expected):
    assert read_with_last_line(tmp_path, line).row(-1) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [("name,label", "repeats its header"), (r'"a \"b\"",no', "line 2,002")],
)
def test_late_malformed_row_is_rejected(tmp_path, line, message):
    with pytest.raises(LeaktightError, match=message):
        read_with_last_line(tmp_path, line)
