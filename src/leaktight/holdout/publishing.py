"""Writing of the vault, and then of the public files. A failure leaves neither."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_names
from leaktight.holdout.metadata import strip_metadata
from leaktight.holdout.partition import HoldoutPartition
from leaktight.holdout.results import SealResult
from leaktight.holdout.vault import OWNER_ONLY_MODE, create_vault, open_vault
from leaktight.holdout.vault_schema import ID_COLUMN, VaultMetadata
from leaktight.splitting.output_directory import create_staging_directory
from leaktight.tables import ROW_ID, Dataset, RowSelection, create_frame_like


@dataclass(frozen=True)
class PublishOptions:
    output_directory: Path
    vault_path: Path
    withheld_columns: tuple[str, ...]
    metric_name: str
    query_budget: int


def publish_holdout(partition: HoldoutPartition, options: PublishOptions) -> SealResult:
    dataset, output_directory, vault_path = partition.dataset, options.output_directory, options.vault_path
    train_rows = create_frame_like(dataset.frame, {ROW_ID: partition.train_row_ids})
    training = RowSelection(dataset, train_rows, options.withheld_columns)
    first_horizon, *later_horizons = _iter_horizons(partition, options.withheld_columns)
    train_name, holdout_name = f"train{training.suffix}", f"holdout{training.suffix}"
    with ExitStack() as cleanup, _convert_os_errors(f"to {output_directory}"):
        staging_directory = create_staging_directory(output_directory.resolve().parent, cleanup)
        later_horizon_files = [_serialize_rows(rows, staging_directory / holdout_name) for rows in later_horizons]
        (staged_output := staging_directory / "out").mkdir()
        _write_rows(training, staged_output / train_name)
        _write_rows(first_horizon, staged_output / holdout_name)
        with _convert_os_errors(f"the vault {vault_path}"):
            staged_vault = create_staging_directory(vault_path.parent, cleanup) / "vault"
            metadata = _build_metadata(partition, options, training.suffix)
            create_vault(staged_vault, metadata, partition.held_out_rows, later_horizon_files)
            # Reserve the path: a rename alone would replace a vault that another process has just created.
            vault_path.touch(OWNER_ONLY_MODE, exist_ok=False)
            cleanup.callback(_remove_vault_if_unpublished, vault_path, staged_output)
            staged_vault.replace(vault_path)
        if output_directory.exists():
            output_directory.resolve().rmdir()
        staged_output.rename(output_directory.resolve())
    with open_vault(vault_path, write=False) as database:
        return SealResult(
            database.read_state(),
            train=output_directory / train_name,
            holdout=output_directory / holdout_name,
            train_rows=len(partition.train_row_ids),
            released_rows=len(partition.held_out_rows.filter(horizon=1)),
            remarks=[*partition.notices, *_iter_column_notices(dataset, options.withheld_columns)],
        )


def _iter_horizons(partition: HoldoutPartition, withheld_columns: tuple[str, ...]) -> Iterator[RowSelection]:
    """Yield the features of each horizon, sorted by their random ids."""
    dataset = partition.dataset
    assert dataset.target is not None
    for rows in partition.held_out_rows.sort("horizon").partition_by("horizon"):
        ids = create_frame_like(dataset.frame, {ROW_ID: rows[ROW_ID].to_numpy(), ID_COLUMN: rows[ID_COLUMN].to_list()})
        yield RowSelection(dataset, ids, (*withheld_columns, dataset.target.name), order_by=ID_COLUMN)


def _write_rows(rows: RowSelection, path: Path) -> None:
    rows.write(path)
    strip_metadata(path)


def _serialize_rows(rows: RowSelection, temporary_path: Path) -> bytes:
    _write_rows(rows, temporary_path)
    content = temporary_path.read_bytes()
    temporary_path.unlink()
    return content


@contextmanager
def _convert_os_errors(destination: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LeaktightError(f"Cannot write {destination}: {error.strerror or error}. Nothing was sealed.") from None


def _remove_vault_if_unpublished(vault_path: Path, staged_output: Path) -> None:
    """A vault without public files is useless, and would make a retry fail."""
    if staged_output.exists():
        vault_path.unlink(missing_ok=True)


def _build_metadata(partition: HoldoutPartition, options: PublishOptions, file_suffix: str) -> VaultMetadata:
    target, labels = partition.dataset.target, partition.train_labels
    assert target is not None
    if target.has_classes:
        prior = np.bincount(labels.astype(int), minlength=len(target.classes)) / len(labels)
    else:
        prior = labels.mean(keepdims=True)
    return VaultMetadata(
        target=target.name,
        task=target.task,
        classes=[label if isinstance(label, int | float) else str(label) for label in target.classes],
        prior=prior.tolist(),
        metric_name=options.metric_name,
        query_budget=options.query_budget,
        horizon_count=partition.held_out_rows["horizon"].n_unique(),
        lag_columns=list(partition.lag_features.columns) if partition.lag_features else [],
        file_suffix=file_suffix,
        seed=partition.dataset.seed,
    )


def _iter_column_notices(dataset: Dataset, withheld_columns: tuple[str, ...]) -> Iterator[str]:
    if withheld_columns:
        yield f"Not released: {format_names(withheld_columns)}."
    if unreadable := [name for name in dataset.unreadable_columns if name not in withheld_columns]:
        yield f"Released without a check, since they could not be read: {format_names(unreadable)}."
    if ids := [
        name for name, column in dataset.columns.items() if column.kind == "id" and name not in withheld_columns
    ]:
        yield (
            f"A row can be identified by {format_names(ids)}. If the engineers could look up its label elsewhere, "
            "seal again with --drop."
        )
