"""Run the registered data checks, in an order that gives one finding for one cause."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from leaktight.core import CheckResult, CheckSkipped, get_rule
from leaktight.cost import Detection, Mitigation
from leaktight.rules.context import AuditContext, AuditOptions, DatasetStructure
from leaktight.rules.registry import DataCheck, Stage, get_data_checks
from leaktight.tables import Dataset

_logger = logging.getLogger("leaktight")


@dataclass
class DataCheckResults:
    """What the data checks found. `suppressed_detections` are those that `available` settles."""

    structure: DatasetStructure
    detections: list[Detection] = field(default_factory=list)
    suppressed_detections: list[Detection] = field(default_factory=list)
    check_results: dict[str, CheckResult] = field(default_factory=dict)

    @property
    def satisfied_constraints(self) -> list[Mitigation]:
        """The group and time constraints that the given split meets, and that a repair must keep."""
        crossing_links = {
            detection.mitigation.group_by for detection in (*self.detections, *self.suppressed_detections)
        }
        groups = [Mitigation(group_by=entity) for entity in self.structure.entities if entity not in crossing_links]
        return [*groups, Mitigation(order_by=self.structure.chronological_column)]


def run_data_checks(dataset: Dataset, rule_names: Collection[str], options: AuditOptions) -> DataCheckResults:
    """Run the checks of `rule_names`. Leaks mask each other, so each check sees no feature flagged before it."""
    results = DataCheckResults(DatasetStructure(dataset))
    excluded_features: list[str] = []
    remaining_dataset = dataset
    stage = None
    for check in get_data_checks().values():
        if check.stage != stage and check.stage <= Stage.ROW_OVERLAP:  # Later stages share the last structure.
            results.structure = DatasetStructure(remaining_dataset)
        stage = check.stage
        if check.rule.name not in rule_names:
            results.check_results[check.rule.name] = CheckResult(check.rule.name, "skipped", "not selected")
            continue
        context = AuditContext(remaining_dataset, dataset, results.structure, options, tuple(results.detections))
        if check.condition is None or check.condition(context):
            for detection in _record_check(check, context, results):
                excluded_features += _get_leaking_features(detection, check)
                dataset = dataset.exclude_features(detection.absent_columns)
            remaining_dataset = dataset.exclude_features(excluded_features)
    return results


def _record_check(check: DataCheck, context: AuditContext, results: DataCheckResults) -> list[Detection]:
    """Run `check`, add its outcome to `results`, and return its new unsuppressed detections."""
    rule_name = check.rule.name
    _logger.info("Checking %s", rule_name)
    has_earlier_finding = any(detection.finding.rule == rule_name for detection in results.detections)
    try:
        _skip_if_superseded(check, results)
        detections = _run_check(check, context)
    except CheckSkipped as reason:
        if not has_earlier_finding:
            results.check_results[rule_name] = CheckResult(rule_name, "skipped", str(reason))
        return []
    new_detections: list[Detection] = []
    for detection in detections:
        detection = _downgrade_for_default_split(detection, context.full_dataset)
        (results.suppressed_detections if _is_suppressed(detection, context) else new_detections).append(detection)
    results.detections += new_detections
    results.check_results[rule_name] = CheckResult(
        rule_name,
        "found" if has_earlier_finding or new_detections else "passed",
        _describe_sample(check, context.full_dataset),
    )
    return new_detections


def _run_check(check: DataCheck, context: AuditContext) -> list[Detection]:
    """Return the detections of the first fold with an alarm, or else those of the dataset's own split."""
    for train_rows, test_rows in context.dataset.folds[:-1] if check.per_fold else ():
        fold_context = replace(
            context,
            dataset=context.dataset.with_partitions(train_rows, test_rows),
            full_dataset=context.full_dataset.with_partitions(train_rows, test_rows),
        )
        detections = list(check.function(fold_context))
        if any(detection.finding.is_alarm for detection in detections):
            return detections
    return list(check.function(context))


def _skip_if_superseded(check: DataCheck, results: DataCheckResults) -> None:
    superseding_rules = {get_data_checks()[name].rule.name for name in check.superseded_by}
    for detection in (*results.detections, *results.suppressed_detections):
        if detection.finding.is_alarm and detection.finding.rule in superseding_rules:
            raise CheckSkipped(f"{detection.finding.rule} already accounts for rows that are alike")


def _downgrade_for_default_split(detection: Detection, dataset: Dataset) -> Detection:
    """Turn a `leak` into a `suspect` if it depends on a split that the user did not give."""
    if not dataset.has_default_split or detection.finding.severity != "leak" or detection.mitigation.drop_columns:
        return detection
    finding = replace(detection.finding, severity="suspect", question="Will the rows be split at random?")
    return replace(detection, finding=finding)


def _is_suppressed(detection: Detection, context: AuditContext) -> bool:
    """Return whether the user has declared all columns of an answerable finding `available`."""
    finding, dataset = detection.finding, context.full_dataset
    is_answerable = (finding.severity != "leak" or detection.is_answerable) and get_rule(finding.rule).accepts_available
    columns = set(finding.columns)
    has_declared_role = bool(columns & {*dataset.group_columns, dataset.time_column})
    return is_answerable and bool(columns) and columns <= set(context.options.available) and not has_declared_role


def _describe_sample(check: DataCheck, dataset: Dataset) -> str | None:
    if check.scans_all_rows or not dataset.is_sampled:
        return None
    return f"screened on a sample of {len(dataset.sample):,} of {len(dataset):,} rows"


def _get_leaking_features(detection: Detection, check: DataCheck) -> tuple[str, ...]:
    """Return the features that contain the target, whether the mitigation drops or recomputes them."""
    if not detection.finding.is_alarm:
        return ()
    return (*detection.mitigation.drop_columns, *(detection.finding.columns if check.excludes_columns else ()))
