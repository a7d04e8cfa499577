"""The `split` command, and the files that it writes."""

import gzip
import json
import os
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.cli import run_cli

import leaktight
from leaktight import LeaktightError

HEADER = "zip,price,note,when,y"
LINES = [
    f"{n:05},{n * 37 % 101}.50,{['NA', '', '007', chr(34) + 'a, b' + chr(34)][n % 4]},"
    f"{13 + n % 15}/0{1 + n % 9}/2020,{n * 7 % 3 % 2}"
    for n in range(100)
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("\n".join([HEADER, *LINES, ""]))
    return tmp_path


def run_split_command(*arguments, **options):
    return run_cli("split", *arguments, **options)


def split_file(data="data.csv", **options):
    return leaktight.split(data, **{"target": "y", "out": "out", **options})


def read_all_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_command_preserves_lines():
    process = run_split_command("data.csv", "--target", "y", "--out", "new/out", "--format", "json")
    result = json.loads(process.stdout)
    assert sorted(os.listdir("new/out")) == ["test.csv", "train.csv", "validation.csv"]
    parts = {name: Path(path).read_text().splitlines() for name, path in result["files"].items()}
    assert {lines[0] for lines in parts.values()} == {HEADER}
    assert sorted(line for lines in parts.values() for line in lines[1:]) == LINES
    assert [part["rows"] for part in result["parts"].values()] == [len(p) - 1 for p in parts.values()]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("value", ['" a ""b"""', '"two\nlines"', "é"])
@pytest.mark.parametrize("trailer", ["", "\n\n"])
def test_rows_are_copied_for_any_line_ending(newline, value, trailer):
    value = value.replace("\n", newline)
    rows = [f"{n},{n * 7 % 20}.50,{value},{n % 2}" for n in range(20)]
    Path("data.csv").write_bytes((newline.join(["n,x,note,y", *rows]) + trailer.replace("\n", newline)).encode())
    parts = split_file()
    for name, path in parts.files.items():
        expected_rows = [rows[n] for n in getattr(parts, name)["n"]]
        assert path.read_bytes().decode() == newline.join(["n,x,note,y", *expected_rows, ""])


def test_command_rejects_report_path_of_partition():
    Path("out").mkdir()
    process = run_split_command("data.csv", "--target", "y", "--out", "out", "--output", "out/test.json")
    assert (process.returncode, os.listdir("out")) == (2, [])
    assert "is the name of a part" in process.stderr


def test_compressed_file_keeps_format():
    Path("data.tsv.gz").write_bytes(gzip.compress(b"x\ty\n" + b"".join(b"%03d\t%d\n" % (n, n % 2) for n in range(50))))
    lines = gzip.decompress(split_file("data.tsv.gz").files["test"].read_bytes()).splitlines()
    assert (lines[0], len(lines), {len(line) for line in lines[1:]}) == (b"x\ty", 11, {5})


def test_parquet_keeps_dtypes():
    table = pl.DataFrame({"x": np.arange(50, dtype=np.float32) / 7, "y": [True, False] * 25})
    table.write_parquet("data.parquet")
    split_file("data.parquet")
    assert pl.read_parquet("out/*.parquet").sort("x").equals(table)


def test_unlabeled_file_is_written_to_dropped():
    Path("new.csv").write_text("zip,price,note,when\n00999,1.50,x,13/01/2020\n")
    split_file(["data.csv", "new.csv"])
    assert Path("out/dropped.csv").read_text() == f"{HEADER}\n00999,1.50,x,13/01/2020,\n"


def test_existing_files_require_force():
    split_file()
    before = read_all_files()
    with pytest.raises(LeaktightError, match=r"exists.*--force"):
        split_file(seed=1)
    assert read_all_files() == before


def test_force_removes_stale_partitions():
    split_file()
    Path("out/notes.txt").write_text("mine")
    split_file(sizes="0.8,0.2", force=True)
    assert sorted(os.listdir("out")) == ["notes.txt", "test.csv", "train.csv"]


@pytest.mark.parametrize("name", ["train.csv", "dropped.csv"])
def test_force_never_replaces_input(name):
    Path("data.csv").rename(name)
    before = read_all_files()
    with pytest.raises(LeaktightError, match="is an input"):
        split_file(name, out=Path.cwd() / ".." / Path.cwd().name, force=True)
    assert read_all_files() == before


def test_file_as_output_directory_is_rejected():
    with pytest.raises(LeaktightError, match="is a file"):
        split_file(out="data.csv", force=True)
    with pytest.raises(LeaktightError, match="Cannot write to"):
        split_file(out="data.csv/out")


@pytest.mark.parametrize("interrupted", range(6))
def test_interrupt_at_any_rename_restores_earlier_split(interrupted, monkeypatch):
    split_file()
    before, rename, moves = read_all_files(), Path.rename, iter(range(99))

    def rename_then_interrupt(path, target):
        rename(path, target)
        if next(moves) == interrupted:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        split_file(seed=1, force=True)
    assert read_all_files() == before


@pytest.mark.parametrize("name", ["data.csv", "data.parquet", "data.xlsx"])
def test_full_disk_leaves_no_files(name, tmp_path_factory):
    resource = pytest.importorskip("resource")
    pl.read_csv("data.csv").write_parquet("data.parquet")
    pl.read_csv("data.csv").write_excel("data.xlsx")
    before, temporary_directory = read_all_files(), tmp_path_factory.mktemp("temporary")
    process = run_split_command(
        *(name, "--target", "y", "--sizes", "0.1,0.9", "--out", "new/out"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": str(temporary_directory)},
    )
    assert (process.returncode, read_all_files(), list(temporary_directory.iterdir())) == (2, before, [])
    assert "Cannot write" in process.stderr
    assert "Traceback" not in process.stderr
    assert "specification" not in process.stderr


def test_workbook_text_is_not_converted_to_formula():
    texts = ["=1+1", "{=1+1}", "+1+1", "@SUM(1)", "https://example.org", "007"]
    pl.read_csv("data.csv").with_columns(pl.Series("=note", (texts * 17)[:100]), zip=pl.int_range(100)).write_excel(
        "data.xlsx"
    )
    with zipfile.ZipFile(path := split_file("data.xlsx").files["train"]) as workbook:
        sheet = workbook.read("xl/worksheets/sheet1.xml").decode()
    assert not re.search("<f[ >]|<hyperlink", sheet)
    assert set(pl.read_excel(path)["=note"]) == set(texts)


def test_read_only_directory_is_reported():
    Path("out").mkdir(mode=0o555)
    if os.access("out", os.W_OK):
        pytest.skip("this user may write anywhere")
    with pytest.raises(LeaktightError, match="Cannot write to out: Permission denied"):
        split_file()


def test_report_renders_in_every_format():
    parts = split_file(time="when")
    assert "Check: leaktight audit out/train.csv --validation" in str(parts).replace(os.sep, "/")
    assert "| validation" in parts.render("markdown")
    assert "Partitions over time" in parts.render("html")


@pytest.mark.parametrize("container", ["path", "polars", "pandas"])
def test_parts_can_be_pickled(container):
    frame = pl.read_csv("data.csv")
    table = {"path": "data.csv", "polars": frame, "pandas": frame.to_pandas()}[container]
    parts = split_file(table, out=None)
    pickled, expected_test = pickle.dumps(parts), parts.test
    Path("data.csv").unlink()
    restored = pickle.loads(pickled)
    assert restored.to_dict() == parts.to_dict()
    assert restored.test.equals(expected_test)
