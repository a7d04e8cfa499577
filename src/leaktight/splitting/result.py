"""The result of `split`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import narwhals as nw
from narwhals.dependencies import is_pandas_dataframe

from leaktight.reporting import Document, Result
from leaktight.reporting.report import SCHEMA_VERSION
from leaktight.splitting.description import build_split_document, format_audit_command
from leaktight.splitting.line_copy import LineCopier
from leaktight.splitting.output_directory import FileWriter, replace_files, validate_output_files
from leaktight.splitting.plan import SplitPlan
from leaktight.splitting.summary import summarize_plan
from leaktight.tables import PARTITION, ROW_ID, Dataset, RowSelection

_FILE_STEMS = ("train", "validation", "test", "dropped")


class Parts(Result):
    """The partitions of a split, as frames of the input's type. Print it for a summary.

    Attributes
    ----------
    files : dict of str to Path
        The path of each partition, after `write`.
    """

    def __init__(
        self, plan: SplitPlan, dropped_columns: Sequence[str], audit_options: Mapping[str, Sequence[str]]
    ) -> None:
        self._plan = plan
        self._dropped_columns = dropped_columns
        self._audit_options = audit_options
        self._summary = summarize_plan(plan)
        self._frames: dict[str, Any] = {}
        self.files: dict[str, Path] = {}
        if any(is_pandas_dataframe(source.argument) for source in plan.dataset.sources):
            # pandas rows are selected by position, and the caller may later sort the frame in place.
            for name in (*self.sizes, "dropped"):
                self._get_frame(name)

    def __iter__(self) -> Iterator[Any]:
        """Iterate over the two or three partitions, so that `train, test = split(...)` works."""
        return map(self._get_frame, self.sizes)

    @property
    def train(self) -> Any:
        """The training set."""
        return self._get_frame("train")

    @property
    def validation(self) -> Any:
        """The validation set, or None if two partitions were requested."""
        return self._get_frame("validation") if "validation" in self.sizes else None

    @property
    def test(self) -> Any:
        """The test set."""
        return self._get_frame("test")

    @property
    def dropped(self) -> Any:
        """The rows that are in no partition. `reasons` says why."""
        return self._get_frame("dropped")

    @property
    def sizes(self) -> dict[str, int]:
        """The row count of each partition."""
        return {partition.name: partition.row_count for partition in self._summary.partitions}

    @property
    def reasons(self) -> dict[str, int]:
        """The number of dropped rows for each reason."""
        return dict(self._summary.dropped_counts)

    def write(self, out: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the partitions and any dropped rows to the directory `out`: all files, or none on failure.

        Existing files are replaced only with `force`. An input file is never replaced.
        """
        directory, dataset = Path(out), self._plan.dataset
        validate_output_directory(directory, dataset, force=force)
        file_names = _get_file_names(dataset)
        names = [*self.sizes, "dropped"] if self.reasons else list(self.sizes)
        # Files without a writer are removed: one from an earlier split would overlap the new partitions.
        writers: dict[str, FileWriter | None] = dict.fromkeys(file_names.values())
        copier = None if self._dropped_columns else LineCopier.from_dataset(dataset)
        for name in names:
            selection = self._select_rows(name)
            writers[file_names[name]] = partial(copier.write_rows, selection.rows) if copier else selection.write
        replace_files(directory, writers)
        self.files = {name: directory / file_names[name] for name in names}

    def to_dict(self) -> dict[str, Any]:
        summary, periods = self._summary, self._plan.periods
        partitions = {
            partition.name: {
                "rows": partition.row_count,
                "share": summary.compute_fraction(partition),
                "wanted": partition.requested_fraction,
                "classes": {str(label): row_count for label, row_count in partition.class_counts.items()},
                "first": periods and periods.time_scale.serialize_timestamp(partition.first_time),
                "last": periods and periods.time_scale.serialize_timestamp(partition.last_time),
            }
            for partition in summary.partitions
        }
        links = [
            {
                "kind": item.link.kind,
                "columns": list(item.link.columns) if item.link.kind == "entity" else [],
                "declared": item.link.is_declared,
                "clusters": item.cluster_count,
                "cut": item.crossing_count,
            }
            for item in summary.links
        ]
        return {
            "schema_version": SCHEMA_VERSION,
            "rows": len(self._plan.dataset),
            "parts": partitions,
            "dropped": [{"reason": reason, "rows": row_count} for reason, row_count in self.reasons.items()],
            "dropped_columns": list(self._dropped_columns),
            "links": links,
            "cutoffs": list(map(periods.time_scale.serialize_timestamp, periods.cutoffs)) if periods else [],
            "files": {name: str(path) for name, path in self.files.items()},
            "audit": format_audit_command(self.files, self._audit_options),
        }

    def build_document(self) -> Document:
        audit_command = format_audit_command(self.files, self._audit_options)
        return build_split_document(self._plan, self._summary, self._dropped_columns, self.files, audit_command)

    def _get_frame(self, name: str) -> Any:
        if name not in self._frames:
            self._frames[name] = self._select_rows(name).to_frame()
        return self._frames[name]

    def _select_rows(self, name: str) -> RowSelection:
        plan = self._plan
        if name == "dropped":
            removed_rows = plan.rows.filter(nw.col(PARTITION) < 0).select(ROW_ID)
            rows = nw.concat([removed_rows, *plan.incomplete_rows.values()])
        else:
            rows = plan.rows.filter(nw.col(PARTITION) == plan.options.partition_names.index(name)).select(ROW_ID)
        return RowSelection(plan.dataset, rows, self._dropped_columns)


def validate_output_directory(directory: Path, dataset: Dataset, *, force: bool) -> None:
    """Raise `LeaktightError` if the partitions of `dataset` may not be written to `directory`."""
    validate_output_files(directory, _get_file_names(dataset).values(), dataset.files, force=force)


def is_partition_file_name(path: Path) -> bool:
    return path.name.partition(".")[0].casefold() in _FILE_STEMS


def _get_file_names(dataset: Dataset) -> dict[str, str]:
    suffix = RowSelection(dataset, dataset.frame.select(ROW_ID)).suffix
    return {stem: stem + suffix for stem in _FILE_STEMS}
