"""Matching of current findings against those of an earlier JSON report."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Self

from leaktight.core import LeaktightError

# Resplitting or appending rows moves the count of affected rows. It may exceed the count that
# the accepted fraction predicts by this ratio, plus this many Poisson standard deviations.
MAX_GROWTH_RATIO = 1.1
MAX_GROWTH_STANDARD_DEVIATIONS = 3
_SEVERITY_RANKS = {"note": 0, "suspect": 1, "leak": 2}


@dataclass(frozen=True)
class FindingRecord:
    """The fields of a serialized finding that baseline matching compares.

    `key` excludes line numbers and messages. `examined_row_count` is the number of held-out rows
    among which `affected_row_count` was counted, or 0 if the finding has no row count.
    """

    key: tuple[object, ...]
    path: str | None
    severity_rank: int
    affected_row_count: float
    examined_row_count: float

    @property
    def extent(self) -> tuple[int, float]:
        """The sort key: severity, then the affected fraction of held-out rows."""
        return self.severity_rank, self.affected_row_count / (self.examined_row_count or math.inf)

    def covers_finding(self, current: FindingRecord) -> bool:
        """Return whether `current` is no more severe and affects no larger fraction of rows."""
        if current.severity_rank > self.severity_rank:
            return False
        if not (self.examined_row_count and current.examined_row_count):
            return True
        expected = self.extent[1] * current.examined_row_count
        tolerance = MAX_GROWTH_STANDARD_DEVIATIONS * math.sqrt(expected)
        return current.affected_row_count <= MAX_GROWTH_RATIO * expected + tolerance


@dataclass(frozen=True)
class Baseline:
    """Accepted findings. `directory` contains the baseline file."""

    records: Sequence[FindingRecord]
    directory: Path
    working_directory: Path

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Load a JSON report. Raise `LeaktightError` if it is unreadable or malformed."""
        advice = "Write one with `--output FILE.json`, in a run that names no baseline."
        try:
            report = json.loads(path.read_bytes())
            records = [_parse_finding(finding, report) for finding in report["findings"]]
        except OSError as error:
            raise LeaktightError(f"Cannot read the baseline {path}: {error.strerror}. {advice}") from None
        except ValueError, KeyError, TypeError, AttributeError:
            raise LeaktightError(f"The baseline {path} is not a JSON report. {advice}") from None
        return cls(records, path.resolve().parent, Path.cwd())

    def match_findings(self, findings: Iterable[Mapping[str, Any]], details: Mapping[str, Any]) -> list[bool]:
        """Return whether each serialized finding is accepted. A record accepts at most one."""
        current = [_parse_finding(finding, details) for finding in findings]
        paths = [(self.working_directory / record.path).resolve() if record.path else None for record in current]
        base_directory = self._infer_base_directory(filter(None, paths))
        unmatched = defaultdict(list)
        for record in sorted(self.records, key=lambda record: record.extent):
            located = _locate_recorded_path(record.path, base_directory) if record.path else None
            unmatched[record.key, located and located.resolve()].append(record)
        matches = []
        for finding, path in zip(current, paths, strict=True):
            candidates = unmatched[finding.key, path]
            match = next((record for record in candidates if record.covers_finding(finding)), None)
            if match:
                candidates.remove(match)
            matches.append(match is not None)
        return matches

    def _infer_base_directory(self, current_paths: Iterable[Path]) -> Path:
        """Return the working directory of the baseline's run, which the report does not store.

        It is the first candidate under which the most recorded files exist. The directories of
        `current_paths` are the last resort, for a baseline written in a subdirectory.
        """
        recorded_paths = {record.path for record in self.records if record.path}

        def count_files(directory: Path) -> int:
            return sum(_locate_recorded_path(path, directory).is_file() for path in recorded_paths)

        ancestors = [*self.working_directory.parents, *self.directory.parents]
        fallbacks = [parent for path in current_paths for parent in path.parents]
        for candidates in ([self.directory, self.working_directory, *ancestors], fallbacks):
            best = max(dict.fromkeys(candidates), key=count_files, default=None)
            if best and count_files(best):
                return best
        return self.working_directory


def _locate_recorded_path(recorded_path: str, base_directory: Path) -> Path:
    """Locate a file. A missing absolute path maps to its longest existing suffix."""
    candidates = [base_directory / recorded_path]
    if PureWindowsPath(recorded_path).root:  # Recognizes both "/src" and "C:/src".
        parts = PurePosixPath(recorded_path).parts
        candidates += [base_directory.joinpath(*parts[start:]) for start in range(1, len(parts))]
    return next(filter(Path.is_file, candidates), candidates[0])


def _parse_finding(finding: Mapping[str, Any], report: Mapping[str, Any]) -> FindingRecord:
    path = finding["location"] and str(finding["location"]["path"])
    target = None if path else report.get("target")
    return FindingRecord(
        (finding["rule"], frozenset(finding["columns"]), finding.get("statement"), target),
        path,
        _SEVERITY_RANKS[finding["severity"]],
        *_count_rows(finding, report),
    )


def _count_rows(finding: Mapping[str, Any], report: Mapping[str, Any]) -> tuple[float, float]:
    """Return the numbers of affected and of examined held-out rows."""
    if finding.get("test_rows") is None:
        return 0, 0
    if not (parts := report.get("parts")):  # `run` reports the size of each evaluation instead.
        sizes = (evaluation["scored_rows"] or 0 for evaluation in report.get("evaluations", ()))
        return float(finding["test_rows"]), max(sizes, default=0)
    evidence, row_count = finding["evidence"], sum(parts.values())
    affected, examined = finding["test_rows"], parts.get("test", 0)
    if "validation_rows" in evidence:
        affected += evidence["validation_rows"]
        examined += parts.get("validation", 0)
    return float(affected), examined * evidence.get("searched_rows", row_count) / row_count
