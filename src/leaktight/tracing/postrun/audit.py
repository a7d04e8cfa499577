"""The post-run audit: data checks on the tables of the final evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from leaktight.core import CheckResult, CheckSkipped, Finding, LeaktightError
from leaktight.core.formatting import format_names
from leaktight.dataflow import TransformKind
from leaktight.dataflow.event_index import EventIndex, annotate_spans, get_score_locations
from leaktight.reporting import Report
from leaktight.rules import (
    dominant_feature,
    duplicate_rows,
    giveaway_feature,
    group_overlap,
    look_ahead,
    resampled_before_split,
    scored_on_training,
    target_encoding,
    target_formula,
    target_in_features,
    too_good,
)
from leaktight.tracing.options import RunOptions
from leaktight.tracing.postrun.datasets import NO_TABLES_REASON, add_entity_column, audit_features, load_evaluation
from leaktight.tracing.postrun.declared_groups import find_score_split
from leaktight.tracing.postrun.result import PostRunResult
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.entities import EntityColumns
from leaktight.tracing.provenance.event_log import FinalEvaluation
from leaktight.tracing.provenance.taints import NO_TAINTS, TaintFlag, get_fitted_steps, get_source_columns, union_taints

_GIVEAWAY, _DUPLICATES, _GROUP_OVERLAP = giveaway_feature.RULE.name, duplicate_rows.RULE.name, group_overlap.RULE.name
_COLUMN_RULES = (target_in_features.RULE.name, _GIVEAWAY, target_formula.RULE.name)
_SCORE_RULES = (too_good.RULE.name, dominant_feature.RULE.name)
_COLUMN_CAUSES = (target_encoding.RULE.name, look_ahead.RULE.name, resampled_before_split.RULE.name)
# The rules of the audit. Each is skipped after a code finding of one of its causes, which it would only repeat.
_CAUSES_BY_RULE = {
    **dict.fromkeys(_COLUMN_RULES, _COLUMN_CAUSES),
    _GIVEAWAY: (*_COLUMN_CAUSES, _GROUP_OVERLAP),
    _DUPLICATES: (resampled_before_split.RULE.name, scored_on_training.RULE.name, _GROUP_OVERLAP),
    **dict.fromkeys(_SCORE_RULES, ()),
}
_MAX_NAMED_COLUMNS = 3  # In the prefix of a message. It keeps the message short.


@dataclass(frozen=True)
class PostRunAudit:
    """Audits `evaluation`, omitting what `code_findings` already explain. `run` fills `result`."""

    evaluation: FinalEvaluation | None
    event_index: EventIndex
    entities: EntityColumns
    code_findings: Sequence[Finding]
    options: RunOptions
    result: PostRunResult = field(default_factory=PostRunResult)

    def run(self) -> None:
        skip_reasons = {rule: reason for rule in _CAUSES_BY_RULE if (reason := self._get_skip_reason(rule))}
        self.result.check_results += [CheckResult(rule, "skipped", reason) for rule, reason in skip_reasons.items()]
        rules = [rule for rule in _CAUSES_BY_RULE if rule not in skip_reasons]
        if not rules or not (evaluation := self.evaluation):
            return
        try:
            entity_rules = [_GROUP_OVERLAP] if self._can_split_entities(evaluation, self.code_findings) else []
            report = self._audit_tables(evaluation, [*rules, *entity_rules], partial(self._is_reportable, evaluation))
        except (CheckSkipped, LeaktightError) as error:
            self.result.errors += [] if isinstance(error, CheckSkipped) else [str(error)]
            self.result.check_results += [CheckResult(rule, "skipped", str(error)) for rule in rules]
            return
        findings = report.findings
        try:
            # The rows of one entity resemble a region in which a feature reveals the target.
            if overlaps := self._audit_dropped_entities(evaluation, [*self.code_findings, *findings]):
                findings = [*overlaps, *(finding for finding in findings if finding.rule != _GIVEAWAY)]
        except LeaktightError as error:
            self.result.errors.append(str(error))
        self.result.check_results += [check for check in report.checks if check.rule in rules]
        self.result.findings += [self._locate_finding(finding, evaluation) for finding in findings]

    def _get_skip_reason(self, rule: str) -> str:
        """Return why `rule` is skipped, or "" if it is checked."""
        evaluation = self.evaluation
        if rule not in self.options.policy.rules:
            return "not selected"
        if evaluation is None or evaluation.train.labels is None:
            return NO_TABLES_REASON
        if rule in _SCORE_RULES:
            if not self.options.measures_cost:
                return "it needs a score, and costs are off"
            is_unexplained = evaluation.is_near_perfect and not any(finding.is_alarm for finding in self.code_findings)
            return "" if is_unexplained else "no score is near perfect without a cause"
        for finding in self.code_findings:
            if finding.rule in _CAUSES_BY_RULE[rule] and (finding.is_alarm or rule in _COLUMN_RULES):
                return f"{finding.rule} already accounts for what it would find"
        if rule in _COLUMN_RULES and evaluation.score.fit.used_columns == []:
            return "the columns that the pipeline uses are unknown"
        has_column_names = value_types.get_kind(evaluation.train.features) in value_types.FRAME_KINDS
        has_computed_labels = TaintFlag.THRESHOLDED in evaluation.score.fit.label_taints
        if rule == target_formula.RULE.name and (has_computed_labels or not has_column_names):
            return "the columns have no names, or the script computes the classes"
        if rule == _DUPLICATES and evaluation.test is None and not evaluation.score.is_cross_validated:
            return "the test rows are not available"
        return ""

    def _audit_tables(
        self, evaluation: FinalEvaluation, rules: Sequence[str], is_reportable: Callable[[Finding], bool]
    ) -> Report:
        """Return the audit's report with only its reportable findings. Fit models only if a score or cost is needed."""
        dataset, ignored_columns = load_evaluation(evaluation, self.options)
        if ignored_columns and not self.result.notices:
            names = format_names(ignored_columns)
            self.result.notices.append(
                f"The model received {names}, which the `ignore` setting excludes from the audit."
            )
        report = audit_features(dataset, rules, self.options, measures_cost=any(rule in _SCORE_RULES for rule in rules))
        if self.options.measures_cost and not report.score and any(map(is_reportable, report.findings)):
            report = audit_features(dataset, rules, self.options, measures_cost=True)
        alarms = [finding for finding in report.findings if finding.is_alarm]
        if report.score and alarms and all(map(is_reportable, alarms)):
            self.result.scores.append(report.score)
        return replace(report, findings=list(filter(is_reportable, report.findings)))

    def _is_reportable(self, evaluation: FinalEvaluation, finding: Finding) -> bool:
        if finding.rule != _GIVEAWAY or not finding.is_alarm:
            return finding.is_alarm or finding.rule in _SCORE_RULES
        table, label_sources = evaluation.train.provenance, get_source_columns(evaluation.score.fit.label_taints)
        labels_by_name = {str(label): label for label in table.labels or ()}
        labels = [labels_by_name.get(name, _parse_column_position(name)) for name in finding.columns]
        column_taints = list(map(table.get_column_taints, labels))
        # A column that is one of several inputs of the labels is their cause, not their consequence.
        if all(label_sources > label_sources & taints > NO_TAINTS for taints in column_taints):
            return False
        reported_locations = {finding.location for finding in self.code_findings if finding.is_alarm}
        supervised_steps = get_fitted_steps(
            union_taints(column_taints), TransformKind.MODEL, TransformKind.GROUP_STATISTIC
        )
        return not any(step.span.location in reported_locations for step in supervised_steps)

    def _can_split_entities(self, evaluation: FinalEvaluation, findings: Sequence[Finding]) -> bool:
        """Return whether the split is random, and none of `findings` explains similar rows on both sides."""
        split = find_score_split(evaluation.score, self.event_index)
        is_explained = any(finding.rule in (_DUPLICATES, *_CAUSES_BY_RULE[_DUPLICATES]) for finding in findings)
        needs_check = _GROUP_OVERLAP in self.options.policy.rules and not self.entities.declared
        return needs_check and split is not None and split.is_shuffled and not split.is_grouped and not is_explained

    def _audit_dropped_entities(self, evaluation: FinalEvaluation, findings: Sequence[Finding]) -> list[Finding]:
        """Add each candidate entity column to the features in turn, and return the first alarms on one."""
        for name in self.entities.names if self._can_split_entities(evaluation, findings) else ():
            _, codes = self.entities.get_membership(name)
            has_repeats = len(codes) and codes.max() + 1 < len(codes)
            if has_repeats and (extended := add_entity_column(evaluation, self.entities, name)):
                report = self._audit_tables(extended, [_GROUP_OVERLAP], partial(_is_alarm_on_column, str(name)))
                if report.findings:
                    return report.findings
        return []

    def _locate_finding(self, finding: Finding, evaluation: FinalEvaluation) -> Finding:
        """Locate a finding about columns at the fit, and one about rows at the split."""
        fit, split = evaluation.score.fit, find_score_split(evaluation.score, self.event_index)
        span, label = fit.span, "fitted on these tables"
        if split and finding.rule in (_DUPLICATES, _GROUP_OVERLAP):
            span, label = split.span, "the rows are split here"
        message = finding.message
        # `audit` names the columns in a heading, where `run` shows a line of code.
        if finding.columns and not any(f"`{name}`" in message for name in finding.columns):
            message = f"{format_names(finding.columns, max_count=_MAX_NAMED_COLUMNS)}: {message}"
        return replace(
            finding,
            message=message,
            location=span.location,
            affects=get_score_locations(score for score in self.event_index.scores if score.fit.span == fit.span),
            source_annotations=annotate_spans((span, label), (evaluation.score.span, "scored here")),
        )


def _is_alarm_on_column(column: str, finding: Finding) -> bool:
    return finding.is_alarm and column in finding.columns


def _parse_column_position(name: str) -> int:
    """Return the position of an array's column from the name that the audit gives it, or -1."""
    return int("".join(filter(str.isdigit, name)) or -1)
