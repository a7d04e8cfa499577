"""Engine selection, and Spark sessions that the command line starts."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from helpers.cli import run_cli
from helpers.typed_tables import load_typed_rows, make_visits_frame
from polars.testing import assert_frame_equal

from leaktight.tables import load_dataset
from leaktight.tables.engines import choose_engine
from leaktight.tables.io import open_source
from leaktight.tables.options import ReadOptions


def test_large_directory_selects_duckdb(tmp_path):
    def get_engine_name():
        return choose_engine(None, [open_source(tmp_path, "data", ReadOptions())]).name

    table = pl.select(pl.repeat(True, 200_000).alias(f"x{index}") for index in range(100))
    table.write_parquet(tmp_path / "0.parquet")
    assert get_engine_name() == "polars"
    for number in range(1, 8):
        shutil.copy(tmp_path / "0.parquet", tmp_path / f"{number}.parquet")
    assert get_engine_name() == "duckdb"


def test_missing_pyspark_error_gives_install_command():
    program = (
        "import sys; sys.modules['pyspark'] = None; import leaktight\nleaktight.split({'y': [0, 1]}, engine='spark')"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install "pyspark>=4" pandas' in process.stderr


@pytest.mark.skipif(
    not (shutil.which("java") and importlib.util.find_spec("pyspark")),
    reason="Spark needs Java 17 on the PATH, and the extra [spark]",
)
def test_spark_split_works_without_activated_environment(tmp_path):
    make_visits_frame().write_csv(tmp_path / "visits.csv")
    paths = os.environ["PATH"].split(os.pathsep)
    environment = {name: value for name, value in os.environ.items() if "SPARK" not in name} | {
        "PATH": os.pathsep.join(path for path in paths if Path(path) != Path(sys.executable).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
    }
    for engine in ("spark", "polars"):
        options = ("--engine", engine, "--out", engine)
        process = run_cli("split", "visits.csv", *options, cwd=tmp_path, env=environment)
        assert process.returncode == 0, process.stderr
    written = tmp_path / "spark" / "test.parquet"
    assert load_dataset(written).files[0].parent == written
    assert_frame_equal(load_typed_rows(written), load_typed_rows(tmp_path / "polars" / "test.csv"))


def test_executors_read_original_parquet_files(tmp_path, monkeypatch):
    pytest.importorskip("pyspark")
    from leaktight.tables.engines.spark_engine import _scans_original_parquet

    monkeypatch.chdir(tmp_path)
    for name in ("a.parquet", "b.parquet"):
        make_visits_frame().write_parquet(name)
    make_visits_frame().write_csv("a.csv")
    for path in (tmp_path, "a.parquet", "*.parquet", "a.csv"):
        source = open_source(path, "data", ReadOptions())
        assert _scans_original_parquet(source) == (path != "a.csv")
