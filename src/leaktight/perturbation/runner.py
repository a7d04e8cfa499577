"""The steps of `lookahead`, from its arguments to its report."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from leaktight.core import CheckResult, Finding, LeaktightError
from leaktight.core.formatting import format_count, format_names
from leaktight.perturbation.arguments import build_feature_function, validate_column_names
from leaktight.perturbation.availability import UnavailableCells, find_delayed_cells, find_future_cells
from leaktight.perturbation.feature_function import FeatureFunction
from leaktight.perturbation.findings import build_finding
from leaktight.perturbation.horizon import Horizon, measure_horizon
from leaktight.perturbation.layout_fixes import find_layout_fixes
from leaktight.perturbation.options import LookaheadOptions
from leaktight.perturbation.perturbations import (
    ROW_SELECTION,
    OutputChange,
    Perturbation,
    PerturbationRunner,
    plan_perturbations,
)
from leaktight.reporting import Report, ReportPolicy
from leaktight.rules import look_ahead

# The function runs about thirty times, so a long input is truncated, but to no fewer times than a long window needs.
_MAX_ROWS, _MIN_DISTINCT_TIMES = 50_000, 1_000


def run_lookahead(function: Any, data: Any, options: LookaheadOptions, policy: ReportPolicy) -> Report:
    """Test each column that `function` returns for `data`, except labels and the target."""
    full_function = build_feature_function(function, data, options)
    feature_function = _limit_input_size(full_function).align_output()
    _validate_options(feature_function, options)
    nondeterministic_columns = _find_nondeterministic_columns(feature_function, options.seed)
    excluded_columns = {*options.label_columns, options.target, *nondeterministic_columns}
    columns = [name for name in feature_function.baseline.columns if name not in excluded_columns]
    runner = PerturbationRunner(feature_function, columns, options.seed)
    logging.getLogger("leaktight").info("Testing %s of %s", format_count(len(columns), "column"), feature_function.name)
    horizons = _measure_horizons(runner, options)
    future_columns = {name for name in columns if name in horizons and horizons[name][0].change.kind == "future"}
    fixes = find_layout_fixes(feature_function, future_columns, partial(_find_clean_columns, columns, options))
    findings = [build_finding(feature_function, name, horizons[name], fixes.get(name)) for name in horizons]
    return _build_report(runner, findings, nondeterministic_columns, len(full_function.timeline), policy)


def _limit_input_size(function: FeatureFunction) -> FeatureFunction:
    if len(function.timeline) < 2:
        raise LeaktightError("The data has fewer than two times, so it has no future to perturb.")
    times = np.concatenate([table.times for table in function.tables if table.time_column])
    if len(times) <= _MAX_ROWS or len(function.timeline) <= _MIN_DISTINCT_TIMES:
        return function
    cutoff = np.partition(times, _MAX_ROWS - 1)[_MAX_ROWS - 1]
    return function.truncate_after(max(cutoff, function.timeline[_MIN_DISTINCT_TIMES - 1]))


def _validate_options(function: FeatureFunction, options: LookaheadOptions) -> None:
    input_columns = [name for table in function.tables for name in table.columns]
    validate_column_names("target", options.required_columns["target"], [*input_columns, *function.baseline.columns])
    validate_column_names("label", options.label_columns, function.baseline.columns)
    validate_column_names("available", options.required_columns["available"], input_columns)
    validate_column_names("delay", options.delays, input_columns)


def _find_nondeterministic_columns(function: FeatureFunction, seed: int) -> list[str]:
    """Return the columns on which two identical runs disagree."""
    columns = list(function.baseline.columns)
    changes = PerturbationRunner(function, columns, seed).find_changes(Perturbation(len(function.timeline) - 1))
    return columns if ROW_SELECTION in changes else list(changes)


def _collect_changes(runner: PerturbationRunner, options: LookaheadOptions) -> dict[str, list[OutputChange]]:
    """Run the planned perturbations, and return the changes of each column that show a leak."""
    tables, available_columns = runner.function.tables, options.available_columns
    input_columns = {name for table in tables for name in table.perturbable_columns}
    future_cells = find_future_cells(tables, input_columns.difference(available_columns))
    delayed_cells = list(find_delayed_cells(tables, options))
    perturbations = plan_perturbations(runner.function, future_cells, delayed_cells, runner.seed)
    exempt_columns = _find_truncation_exemptions(runner, perturbations, available_columns)
    changes: dict[str, list[OutputChange]] = {name: [] for name in [*runner.columns, ROW_SELECTION]}
    for perturbation in perturbations:
        for name, change in runner.find_changes(perturbation).items():
            if perturbation.unavailable or name not in exempt_columns:
                changes[name].append(change)
    return changes


def _find_truncation_exemptions(
    runner: PerturbationRunner, perturbations: Sequence[Perturbation], available_columns: Sequence[str]
) -> set[str]:
    """Return the output columns that read later values of `available_columns`, and so may change on truncation."""
    tables = runner.function.tables
    if any(table.time_column in available_columns for table in tables):
        return {*runner.columns, ROW_SELECTION}
    cells = find_future_cells(tables, available_columns)
    return {
        name
        for truncation in perturbations
        if available_columns and not truncation.unavailable
        for upward in (True, False)
        for name in runner.find_changes(Perturbation(truncation.cutoff_index, cells, upward))
    }


def _find_clean_columns(columns: Sequence[str], options: LookaheadOptions, function: FeatureFunction) -> list[str]:
    """Return the `columns` that vary and that no perturbation changes, or none if the function ever fails."""
    varying_columns = {name for name, series in function.baseline.columns.items() if series.n_unique() > 1}
    runner = PerturbationRunner(function, [name for name in columns if name in varying_columns], options.seed)
    changes = _collect_changes(runner, options)
    return [] if runner.failures else [name for name in runner.columns if not changes[name]]


def _measure_horizons(runner: PerturbationRunner, options: LookaheadOptions) -> dict[str, list[Horizon]]:
    """Return, for each leaky column, one horizon for each set of unavailable cells that it reads."""
    changes, function = _collect_changes(runner, options), runner.function
    input_columns = {name for table in function.tables for name in table.columns}
    has_label = options.label_columns or function.baseline.columns.keys() - {*runner.columns, *input_columns}
    # A label or a leaky column that becomes NaN explains why its row was dropped.
    if has_label or any(changes[name] for name in runner.columns):
        del changes[ROW_SELECTION]
    horizons = {}
    for name, column_changes in changes.items():
        changes_by_cause: dict[UnavailableCells | None, list[OutputChange]] = {}
        for change in column_changes:
            cause = None if change.kind == "future" else change.perturbation.unavailable
            changes_by_cause.setdefault(cause, []).append(change)
        if changes_by_cause:
            horizons[name] = [measure_horizon(runner, name, group) for group in changes_by_cause.values()]
    return horizons


def _build_report(
    runner: PerturbationRunner,
    findings: list[Finding],
    nondeterministic_columns: Sequence[str],
    full_time_count: int,
    policy: ReportPolicy,
) -> Report:
    function = runner.function
    features = [name for name in runner.columns if not _is_passthrough_column(function, name)]
    leaky_columns = {name for finding in findings for name in finding.columns}
    constant_columns = [
        name for name in features if name not in leaky_columns and function.baseline.columns[name].n_unique() < 2
    ]
    success_count = len(runner.results) - len(runner.failures)
    notices = list(_generate_notices(runner, nondeterministic_columns, constant_columns))
    is_untested = success_count <= len(runner.failures) or runner.has_untested_kind()
    failure = None
    if not findings and (len(constant_columns) == len(features) or is_untested):
        failure = f"Inconclusive. {' '.join(notices) or 'The function returned no new feature.'}"
        check, notices = CheckResult(look_ahead.RULE.name, "skipped", failure), []
    else:
        if len(function.timeline) < full_time_count:
            notices.append(f"The first {len(function.timeline):,} of {full_time_count:,} times were used.")
        check = CheckResult(look_ahead.RULE.name, "found" if findings else "passed", " ".join(notices) or None)
    subject = f"`{function.name}`: {format_count(len(features), 'column')}, in {format_count(success_count, 'trial')}"
    details = {"columns": features, "inconclusive": [*nondeterministic_columns, *constant_columns]}
    return Report(
        "lookahead", subject, findings, [check], policy, remarks=tuple(notices), details=details, failure=failure
    )


def _is_passthrough_column(function: FeatureFunction, name: str) -> bool:
    """Return whether the output column `name` is a permutation of an input column with that name."""
    output = function.baseline.columns[name]
    inputs = (table.columns[name] for table in function.tables if name in table.columns)
    return any(series.dtype == output.dtype and series.sort().equals(output.sort()) for series in inputs)


def _generate_notices(
    runner: PerturbationRunner, nondeterministic_columns: Sequence[str], constant_columns: Sequence[str]
) -> Iterator[str]:
    if nondeterministic_columns:
        yield (
            f"Two identical runs disagree on {format_names(nondeterministic_columns)}, so the test is inconclusive "
            "there. Seed the function's randomness."
        )
    if constant_columns:
        yield (
            f"Every row has the same value of {format_names(constant_columns)}, so the test is inconclusive there. "
            "Pass data on which it varies."
        )
    if runner.failures:
        yield f"In {len(runner.failures)} of {len(runner.results)} trials, {next(iter(runner.failures.values()))}"
