import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from helpers.cli import build_command
from helpers.cli import run_cli as command
from helpers.holdouts import seal_table
from helpers.synthetic_tables import make_noise_table

from leaktight import LeaktightError, holdout

SCORE_LOOP_SCRIPT = """
import sys, polars
from leaktight import holdout
guesses = polars.read_csv(sys.argv[1])
while True:
    print(holdout.score(guesses, vault=sys.argv[2]).looks_left, flush=True)
"""


def prepare_vault(directory, looks):
    sealed = seal_table(directory, make_noise_table(2000, 2), looks=looks)
    sealed.predict_with_accuracy(0.8).to_csv(directory / "p.csv", index=False)
    return directory / "p.csv", sealed.vault


@pytest.mark.parametrize(("subcommand", "expected_count"), [("score", 2), ("final", 1)])
def test_concurrent_commands_do_not_exceed_budget(tmp_path, subcommand, expected_count):
    predictions, vault = prepare_vault(tmp_path, looks=2)
    arguments = build_command("holdout", subcommand, predictions, "--vault", vault, "--output", tmp_path / "report.txt")
    # While the vault is locked here, the commands queue up for it.
    with closing(sqlite3.connect(vault)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        processes = [subprocess.Popen(arguments, stderr=subprocess.DEVNULL) for _ in range(3)]
        time.sleep(2)
    assert sorted(process.wait() for process in processes) == [0] * expected_count + [2] * (3 - expected_count)
    assert len(holdout.status(vault=vault).looks) == expected_count


def test_killed_process_loses_no_printed_query(tmp_path):
    predictions, vault = prepare_vault(tmp_path, looks=10_000)
    recorded_count = 0
    for delay_seconds in (0.003, 0.011, 0.029, 0.067):
        arguments = [sys.executable, "-c", SCORE_LOOP_SCRIPT, predictions, vault]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            time.sleep(delay_seconds)
            process.kill()
            printed_count = recorded_count + 1 + len(process.stdout.readlines())
        recorded_count = len(holdout.status(vault=vault).looks)
        assert recorded_count in (printed_count, printed_count + 1)
    assert holdout.final(predictions, vault=vault).beats_baseline


def limit_file_size(size):
    """Return a `preexec_fn` that makes writes beyond `size` bytes fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("allows_current_size", [False, True])
def test_full_disk_prints_no_score_and_spends_no_query(tmp_path, allows_current_size):
    predictions, vault = prepare_vault(tmp_path, looks=2)
    set_limit = limit_file_size(vault.stat().st_size if allows_current_size else 600)
    process = command("holdout", "final", predictions, "--vault", vault, preexec_fn=set_limit)
    assert (process.returncode, process.stdout) == (2, "")
    assert "No look was spent" in process.stderr
    assert not holdout.status(vault=vault).looks
    assert holdout.final(predictions, vault=vault).beats_baseline


def test_full_disk_leaves_no_partial_seal(tmp_path):
    make_noise_table(300, 1).round(2).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["seal", "rows.csv", "--target", "y", "--out", "new/out", "--vault", "safe/v"]
    process = command("holdout", *arguments, cwd=tmp_path, preexec_fn=limit_file_size(8000))
    assert process.returncode == 2
    assert "Cannot write the vault" in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


@pytest.mark.parametrize(
    ("patched_class", "method_name", "expected_files"),
    [(Path, "replace", []), (Path, "rename", ["out", "owner.vault"])],
)
def test_interrupted_seal_is_atomic(tmp_path, monkeypatch, patched_class, method_name, expected_files):
    original_method = getattr(patched_class, method_name)

    def call_then_interrupt(*paths):
        original_method(*paths)
        raise KeyboardInterrupt

    monkeypatch.setattr(patched_class, method_name, call_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        seal_table(tmp_path, make_noise_table(200, 2))
    assert sorted(os.listdir(tmp_path)) == expected_files


def test_non_vault_file_is_rejected_and_unchanged(tmp_path):
    with pytest.raises(LeaktightError, match="no vault"):
        holdout.status(vault=tmp_path / "v")
    for content in (b"", b"row_id,prediction\n" * 20):
        (tmp_path / "v").write_bytes(content)
        with pytest.raises(LeaktightError, match=r"not a (vault|database)"):
            holdout.status(vault=tmp_path / "v")
        assert (tmp_path / "v").read_bytes() == content


def test_format_version_1_vaults_open(tmp_path):
    directory = shutil.copytree(Path(__file__).with_name("version1"), tmp_path / "version1")
    predictions, vault = directory / "classes.csv", directory / "classes.vault"
    assert [look.score for look in holdout.status(vault=vault).looks] == [0.533, None]
    feedback = holdout.score(predictions, vault=vault)
    assert (feedback.improved, feedback.looks_left) == (False, 0)
    score = holdout.final(predictions, vault=vault).score
    assert (score.honest, score.baseline) == pytest.approx((19 / 30, 18 / 30))

    predictions, vault = directory / "series.csv", directory / "series.vault"
    released = holdout.advance(vault=vault, out=directory).holdout
    assert len(released.read_text().splitlines()) == 1 + 6
    assert holdout.final(predictions, vault=vault).score.honest == pytest.approx(6.72852044)


def test_later_format_version_is_rejected(tmp_path):
    _, vault = prepare_vault(tmp_path, looks=2)
    with closing(sqlite3.connect(vault)) as connection:
        connection.execute("PRAGMA user_version = 1000")
    with pytest.raises(LeaktightError, match="Upgrade"):
        holdout.status(vault=vault)
