"""Encodings, notebook formats and magics, invalid files, and the limits on size and work."""

import json

import pytest
from helpers.lint_sources import LEAKY, LEARNING_LINE, get_locations, make_notebook, write_file

import leaktight

PREFIX, SUFFIX = LEAKY.split(LEARNING_LINE)


def lint_content(name, content):
    """Return the (cell, line) of each finding, and the reasons for what was skipped."""
    report = leaktight.lint(write_file(name, content))
    return [location[1:] for location in get_locations(report)], report.details["skipped"]


@pytest.mark.parametrize(
    "content",
    [
        LEAKY.encode("utf-8-sig"),
        LEAKY.replace("\n", "\r\n"),
        LEAKY.replace("\n", "\r"),
        b"# coding: cp1252\n" + LEAKY.replace("\n", "; ", 1).encode("cp1252"),
        LEAKY.replace("\n", "  # \f \u2028 \x85\n", 1),
        LEAKY + "print 'Python 2'\n%matplotlib inline\n",
    ],
    ids=["bom", "crlf", "cr", "declared", "unicode line breaks", "exported"],
)
def test_encoding_and_line_endings_do_not_change_finding(content):
    assert lint_content("train.py", content) == ([(None, 7)], [])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_undeclared_encoding_is_reported(encoding):
    _, (reason,) = lint_content("train.py", LEAKY.encode(encoding))
    assert "Save it as UTF-8" in reason


@pytest.mark.parametrize(
    ("cell", "line"),
    [
        ("%matplotlib inline\n!pip install \\\n  pandas\nfiles = !ls\npd.read_csv?\n{}", 6),
        ("%%time\n{}", 2),
        ("%time {}", 1),
        ("  {}", 1),
        ("n = (5\n     %len(X))\n%pwd\n{}", 4),
        ("if X is not None:\n    !echo here\n    {}", 3),
        ("await fetch()\n{}", 2),
    ],
)
def test_notebook_finding_has_cell_and_line(cell, line):
    content = make_notebook(PREFIX, cell.format(LEARNING_LINE), SUFFIX)
    assert lint_content("work.ipynb", content) == ([(3, line)], [])


@pytest.mark.parametrize("magic", ["%%sql", "%%R -i X", "%%bash", "%%writefile other.py"])
def test_non_python_cell_is_skipped(magic):
    assert lint_content("work.ipynb", make_notebook(PREFIX, f"{magic}\n{LEARNING_LINE}", SUFFIX)) == ([], [])


@pytest.mark.parametrize("version", [2, 3])
def test_old_notebook_format_is_converted(version):
    cell = {"cell_type": "code", "input": LEAKY, "outputs": [], "language": "python"}
    notebook = {"nbformat": version, "metadata": {"name": ""}, "worksheets": [{"cells": [cell]}]}
    assert lint_content("old.ipynb", json.dumps(notebook)) == ([(1, 7)], [])


def test_pyspark_notebook_is_analyzed():
    cells = make_notebook("%sql\nselect * from rows", LEAKY, language="pyspark")
    assert lint_content("work.ipynb", cells) == ([(3, 7)], [])


def test_outputs_do_not_count_towards_code_size_limit():
    image_output = {"output_type": "display_data", "data": {"image/png": "A" * 20_000_000}}
    assert lint_content("work.ipynb", make_notebook(LEAKY, outputs=[image_output])) == ([(2, 7)], [])


def test_syntax_error_skips_only_its_cell():
    locations, (reason,) = lint_content("work.ipynb", make_notebook(PREFIX, "x = 1\nfor in", LEARNING_LINE, SUFFIX))
    assert locations == [(4, 1)]
    assert reason.startswith("work.ipynb, cell 3, does not parse at line 2")


@pytest.mark.parametrize(
    ("name", "content", "expected_reason"),
    [
        ("bad.py", "def f(:", "does not parse at line 1"),
        ("bad.py", "x = 1\0", "has null bytes"),
        ("bad.py", "x = " + "(" * 5000 + ")" * 5000, "too many nested parentheses"),
        ("bad.py", "x = 1" + " + y" * 100_000, "nests too deeply"),
        ("bad.py", "x = y" + ".copy()" * 400, "nests too deeply"),
        ("bad.py", "x = 1\n" * 400_000, "exceeds the limit of 2 MB"),
        ("bad.ipynb", make_notebook("x <- 1", language="R"), "a notebook in R"),
        ("bad.ipynb", make_notebook(LEAKY)[:-40], "its JSON is invalid"),
        ("bad.ipynb", "[" * 100_000, "its JSON is invalid"),
        ("bad.ipynb", "[1]", "does not contain notebook cells"),
        ("bad.ipynb", '{"nbformat": 3}', "does not contain notebook cells"),
    ],
    ids=range(11),
)
def test_invalid_file_is_skipped_and_others_are_checked(name, content, expected_reason):
    write_file(name, content)
    write_file("train.py", LEAKY)
    report = leaktight.lint(".")
    assert (get_locations(report), report.exit_code) == ([("train.py", None, 7)], 1)
    (reason,) = report.details["skipped"]
    assert reason.startswith(name)
    assert expected_reason in reason


@pytest.mark.parametrize(
    "code",
    [
        "def f(a): return g(a) + f(a)\ndef g(a): return f(a)\nf(1)",
        "class A:\n    def __init__(self): self.other = A()\nA()",
        "a = []\na.append(a)\nprint(a + a, sum(a))",
        "import train",
        "while True:\n    pass",
    ],
)
def test_analysis_terminates_on_infinite_program(code):
    locations, skipped = lint_content("train.py", f"{LEAKY}{code}\n")
    assert (locations, skipped) == ([(None, 7)], [])


def test_expression_limit_keeps_earlier_findings():
    calls = "".join(f"def f{depth}(): " + f"f{depth + 1}();" * 9 + "\n" for depth in range(15))
    locations, (reason,) = lint_content("train.py", f"{LEAKY}{calls}def f15(): pass\nf0()")
    assert locations == [(None, 7)]
    assert "only partly analysed" in reason


def test_unknown_cell_type_is_reported(tmp_path):
    cells = [{"cell_type": "Code", "source": "x = 1"}]
    (tmp_path / "invalid.ipynb").write_text(json.dumps({"nbformat": 4, "cells": cells}))
    (tmp_path / "valid.py").write_text("x = 1")
    assert 'unknown cell_type "Code" in cell 1' in " ".join(leaktight.lint([tmp_path]).remarks)
