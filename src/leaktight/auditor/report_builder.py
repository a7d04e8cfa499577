"""Audit a loaded dataset and build its report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from leaktight.auditor.coverage import assess_coverage
from leaktight.auditor.repair_command import build_repair_command
from leaktight.auditor.runner import run_data_checks
from leaktight.auditor.scoring import compute_univariate_scores, score_dataset
from leaktight.core import CheckResult, LeaktightError, Score, get_rules
from leaktight.core.formatting import compute_inflation, format_count, join_phrases
from leaktight.cost import Detection
from leaktight.linkage.overlap import measure_overlap
from leaktight.modeling import resolve_metric, resolve_model
from leaktight.reporting import Figure, Report, ReportPolicy
from leaktight.rules.common.messages import format_value
from leaktight.rules.context import AuditOptions
from leaktight.rules.registry import Stage, get_data_checks, get_plot_builders
from leaktight.tables import PARTITION_NAMES, ROW_ID, TEST, Dataset

MAX_EXAMPLE_PAIRS = 5
MIN_ROW_COUNT = 20  # On fewer rows, chance explains nearly any pattern, so a pass would mean nothing.
_SEVERITY_ORDER = ("leak", "suspect", "note")


def audit_dataset(dataset: Dataset, policy: ReportPolicy, options: AuditOptions) -> Report:
    """Run the rules of `policy` on `dataset`."""
    assert dataset.target is not None
    if not dataset.features:
        raise LeaktightError(f'There is no feature to audit beside the target "{dataset.target.name}".')
    model = resolve_model(options.model, dataset.seed)
    metric = resolve_metric(options.metric, dataset.target.task)
    model = replace(model, predicts_labels=metric.response == "label")
    if options.expected_score is not None and not metric.is_valid_score(options.expected_score):
        raise LeaktightError(
            f"expect={options.expected_score:g} is no possible {metric.name}. Give a fraction as 0.85, not 85."
        )
    # Users' values may overflow or all be missing, and each check handles the resulting NaN.
    with np.errstate(all="ignore"):
        results = run_data_checks(dataset, policy.rules, options)
        univariate_scores = compute_univariate_scores(dataset)
        scores = score_dataset(dataset, results, model, metric, univariate_scores, policy.rules, options)
    detections = sorted(scores.detections, key=_get_sort_key)
    results_by_rule = {result.rule: result for result in (*results.check_results.values(), *scores.check_results)}
    check_results = [results_by_rule[name] for name in get_rules() if name in results_by_rule]
    score = scores.score
    failure = "No rule could be checked." if all(result.status == "skipped" for result in check_results) else None
    if len(dataset) < MIN_ROW_COUNT and not any(detection.finding.is_alarm for detection in detections):
        failure = f"{len(dataset)} rows are too few to check. Give at least {MIN_ROW_COUNT}."
        check_results = [CheckResult(result.rule, "skipped", "too few rows") for result in check_results]
        score = None
    coverage, check_results = assess_coverage(dataset, check_results, {*options.ignored, *options.available}, failure)
    if options.shows_rows:
        detections = [_add_example_rows(detection, dataset) for detection in detections]
    features = dict.fromkeys([*univariate_scores, *dataset.features])
    return Report(
        "audit",
        _describe_subject(dataset),
        [detection.finding for detection in detections],
        check_results,
        policy,
        score=score,
        repair=build_repair_command(dataset, detections, results.satisfied_constraints, options),
        remarks=tuple(_iter_notices(dataset, score)),
        data_file=next(iter(dataset.files), None),
        details={
            "task": dataset.target.task,
            "target": dataset.target.name,
            "parts": {
                name: dataset.partition_sizes[code]
                for code, name in PARTITION_NAMES.items()
                if code in dataset.partition_sizes
            },
            "columns": dataset.describe_columns(),
            "features": [
                {"name": feature, "alone": univariate_scores.get(feature), "weight": scores.importances.get(feature)}
                for feature in features
            ],
            "questions": [] if failure else [question.to_dict() for question in scores.questions],
            "coverage": coverage,
            "answered": _list_answers(results.suppressed_detections, options),
        },
        failure=failure,
        figure_builder=lambda: [_build_figures(detection, dataset) for detection in detections],
    )


def _get_sort_key(detection: Detection) -> tuple[bool, float, int, list[str]]:
    """Sort alarms before notes, and then by descending score inflation."""
    finding, cost = detection.finding, detection.finding.cost
    inflation = compute_inflation(cost.metric, cost.leaky - cost.honest) if cost else -np.inf
    return not finding.is_alarm, -inflation, _SEVERITY_ORDER.index(finding.severity), sorted(finding.columns)


def _build_figures(detection: Detection, dataset: Dataset) -> list[Figure]:
    """Return the figures of the first plot builder of the detection's rule that yields any."""
    for build_plot in get_plot_builders(detection.finding.rule):
        if figures := list(build_plot(dataset, detection)):
            return figures
    return []


def _add_example_rows(detection: Detection, dataset: Dataset) -> Detection:
    """Add the first affected rows to the evidence, each followed by the row that it is linked to."""
    if detection.mitigation.group_by is None:
        return detection
    pairs = measure_overlap(detection.mitigation.group_by, dataset).pairs[:MAX_EXAMPLE_PAIRS]
    row_ids = [row_id for pair in pairs for row_id in pair]
    sample = dataset.collect_where(nw.col(ROW_ID).is_in(row_ids))
    frame = sample.select_rows(np.searchsorted(sample.row_ids, row_ids)).to_named_frame(list(dataset.columns))
    rows = [{column: _to_json_value(value) for column, value in row.items()} for row in frame.to_dicts()]
    return replace(detection, finding=replace(detection.finding, evidence=detection.finding.evidence | {"rows": rows}))


def _to_json_value(value: object) -> object:
    is_finite_float = isinstance(value, float) and np.isfinite(value)
    return value if value is None or isinstance(value, str | int) or is_finite_float else format_value(value)


def _describe_subject(dataset: Dataset) -> str:
    assert dataset.target is not None
    paths = join_phrases(str(source.path) for source in dataset.sources if source.path)
    shape = f"{format_count(len(dataset), 'row')}, {format_count(len(dataset.features), 'feature')}"
    return f"{paths + ': ' if paths else ''}{shape}, target `{dataset.target.name}` ({dataset.target.task})"


def _iter_notices(dataset: Dataset, score: Score | None) -> Iterator[str]:
    if dataset.has_default_split:
        yield "No split was given, so this judges a random 80/20 split."
    elif score and not np.any(dataset.sample.labelled.partitions == TEST):
        yield "No test row has a label, so the scores come from folds of the other rows."
    if dataset.is_sampled:
        yield (
            "Duplicates, entities and time order were checked on all rows. The other rules "
            f"{'and the scores ' if score else ''}use a sample of {len(dataset.sample):,} rows."
        )
    yield from dataset.notices


def _list_answers(suppressed_detections: Sequence[Detection], options: AuditOptions) -> list[dict[str, Any]]:
    """Return the user's declarations, each under the rule whose question it answers."""
    answers = [(detection.finding.rule, detection.finding.columns, "available") for detection in suppressed_detections]
    answered_columns = {column for _, columns, _ in answers for column in columns}
    other_columns = tuple(column for column in options.available if column not in answered_columns)
    rule_name = next(check.rule.name for check in get_data_checks().values() if check.stage is Stage.DECLARATIONS)
    answers += [(rule_name, other_columns, "available"), (rule_name, options.unavailable, "unavailable")]
    return [{"rule": rule, "columns": list(columns), "answer": answer} for rule, columns, answer in answers if columns]
