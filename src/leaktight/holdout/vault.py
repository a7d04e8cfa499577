"""The vault: an append-only SQLite file that only its owner can read."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.holdout.state import HoldoutState
from leaktight.holdout.vault_schema import HELD_OUT_SCHEMA, HoldoutQuery, VaultMetadata
from leaktight.tables import FloatArray

FORMAT_VERSION = 1
OWNER_ONLY_MODE = 0o600
_APPLICATION_ID = int.from_bytes(b"LkTv")
_TIMEOUT_SECONDS = 120  # How long a command waits for another command's write lock.
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
-- One `VaultMetadata`.
CREATE TABLE terms (json TEXT NOT NULL);
CREATE TABLE held_back (
    row_id TEXT NOT NULL,
    horizon INTEGER NOT NULL,
    part TEXT NOT NULL,
    unit INTEGER NOT NULL,
    moment INTEGER,
    label REAL NOT NULL,
    PRIMARY KEY (horizon, row_id)
) WITHOUT ROWID;
-- The feature files of the second and later horizons.
CREATE TABLE horizons (number INTEGER PRIMARY KEY, file BLOB NOT NULL);
-- One row per `HoldoutQuery`. Predictions are little-endian doubles, for one horizon in the order of `row_id`.
CREATE TABLE looks (number INTEGER PRIMARY KEY, json TEXT NOT NULL, predictions BLOB);
"""


@dataclass(frozen=True)
class Vault:
    """Access to the vault at `path`, within one transaction."""

    path: str
    _connection: sqlite3.Connection

    @cached_property
    def metadata(self) -> VaultMetadata:
        (text,) = self._connection.execute("SELECT json FROM terms").fetchone()
        return VaultMetadata.from_dict(json.loads(text))

    def read_state(self) -> HoldoutState:
        partition_sizes = dict(self._connection.execute("SELECT part, count(*) FROM held_back GROUP BY part"))
        records = self._connection.execute("SELECT json FROM looks ORDER BY number")
        queries = [HoldoutQuery.from_dict(json.loads(text)) for (text,) in records]
        return HoldoutState(self.path, self.metadata, partition_sizes, queries)

    def read_rows(self, last_horizon: int) -> pl.DataFrame:
        """Return the held-out rows of the horizons up to and including `last_horizon`."""
        sql = "SELECT * FROM held_back WHERE horizon <= ? ORDER BY horizon, row_id"
        return pl.DataFrame(self._connection.execute(sql, [last_horizon]).fetchall(), HELD_OUT_SCHEMA, orient="row")

    def read_predictions(self, query_index: int) -> FloatArray:
        sql = "SELECT predictions FROM looks WHERE number = ?"
        return np.frombuffer(self._connection.execute(sql, [query_index + 1]).fetchone()[0], "<f8")

    def read_horizon_file(self, horizon: int) -> bytes:
        return bytes(self._connection.execute("SELECT file FROM horizons WHERE number = ?", [horizon]).fetchone()[0])

    def record_query(self, query: HoldoutQuery, predictions: FloatArray | None) -> None:
        blob = None if predictions is None else predictions.astype("<f8").tobytes()
        sql = "INSERT INTO looks (json, predictions) VALUES (?, ?)"
        self._connection.execute(sql, [json.dumps(query.to_dict(), allow_nan=False), blob])


@contextmanager
def open_vault(path: str | os.PathLike[str], *, write: bool) -> Iterator[Vault]:
    """Run the `with` block in one transaction, which is durable when the block ends. Writers are serialized."""
    if not Path(path).is_file():
        raise LeaktightError(f"There is no vault {path}. `leaktight holdout seal` creates one.")
    try:
        with _connect_database(Path(path)) as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _validate_format(connection, path)
            yield Vault(os.fspath(path), connection)
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise LeaktightError(f"Cannot use the vault {path}: {error}. No look was spent.") from None


def create_vault(path: Path, metadata: VaultMetadata, rows: pl.DataFrame, later_horizon_files: Sequence[bytes]) -> None:
    """Write a new vault that only its owner can read. Raise `OSError` on failure."""
    path.touch(OWNER_ONLY_MODE)
    try:
        with _connect_database(path) as connection:
            connection.executescript(f"BEGIN; {_SCHEMA}")
            connection.execute("INSERT INTO terms VALUES (?)", [json.dumps(metadata.to_dict())])
            sorted_rows = rows.select(HELD_OUT_SCHEMA.names()).sort("horizon", "row_id").iter_rows()
            connection.executemany("INSERT INTO held_back VALUES (?, ?, ?, ?, ?, ?)", sorted_rows)
            connection.executemany("INSERT INTO horizons VALUES (?, ?)", enumerate(later_horizon_files, 2))
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise OSError(str(error)) from None


@contextmanager
def _connect_database(path: Path) -> Iterator[sqlite3.Connection]:
    uri = f"{path.resolve().as_uri()}?mode=rw"
    with closing(sqlite3.connect(uri, timeout=_TIMEOUT_SECONDS, isolation_level=None, uri=True)) as connection:
        connection.execute("PRAGMA synchronous = EXTRA")  # A commit then survives a power failure.
        yield connection


def _validate_format(connection: sqlite3.Connection, path: str | os.PathLike[str]) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise LeaktightError(f"{path} is not a vault. Pass the file that `holdout seal` wrote.")
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise LeaktightError(
            f"The vault {path} has format version {version}, and this Leaktight reads up to {FORMAT_VERSION}. "
            "Upgrade Leaktight."
        )
