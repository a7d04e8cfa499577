"""The report of a traced run: its findings, its evaluations, and the expressions at which rows were not tracked."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from leaktight.core import CheckResult, Finding, Location, get_rules
from leaktight.core.formatting import format_count
from leaktight.dataflow import Event, ScoreEvent, ScoreKind, SourceSpan
from leaktight.dataflow.errors import apply_errors
from leaktight.dataflow.event_index import get_sort_key
from leaktight.reporting import Block, Heading, Report, ReportPolicy, Table
from leaktight.rules import group_overlap, target_in_features
from leaktight.rules.code_checks import get_code_rule_names, run_code_checks
from leaktight.tracing.options import RunOptions
from leaktight.tracing.postrun.result import PostRunResult
from leaktight.tracing.tracer import Tracer
lazy from leaktight.tracing.postrun.declared_groups import find_declared_group_overlaps
lazy from leaktight.tracing.postrun.runner import run_post_run_analysis
lazy from leaktight.tracing.provenance.finalization import finalize_events

_KIND_NAMES = {
    ScoreKind.PREDICTION: "prediction",
    ScoreKind.METRIC: "score",
    ScoreKind.VALIDATION: "validation",
    ScoreKind.FOLDS: "cross-validation",
    ScoreKind.SEARCH: "search",
}
_NO_EVALUATION_MESSAGE = "No model was fitted and then scored, so nothing was checked. Run the evaluation code."
_INTERNAL_ERROR_MESSAGE = "An internal error in Leaktight left part of the run unchecked."
_COST_NOTICE = "Score inflation is measured with Leaktight's reference model, on the tables of the last score."


def check_traced_events(tracer: Tracer, policy: ReportPolicy) -> tuple[list[Event], list[Finding]]:
    """Return the finalized events of `tracer`, and the findings of the code checks on them."""
    if not tracer.tracker:
        return [], []
    state = tracer.tracker.state

    def check_events() -> tuple[list[Event], list[Finding]]:
        events = finalize_events(state.log)
        is_selected = group_overlap.RULE.name in policy.rules
        overlaps = list(find_declared_group_overlaps(events, state.entities)) if is_selected else []
        # A measured overlap replaces the code check's suspect at the same location.
        replaced = {(finding.rule, finding.location) for finding in overlaps}
        findings = run_code_checks(events, policy.rules)
        return events, overlaps + [finding for finding in findings if (finding.rule, finding.location) not in replaced]

    return tracer.call_safely(check_events, ([], []))


def build_report(tracer: Tracer, subject: str, options: RunOptions, exit_status: int = 0) -> Report:
    events, code_findings = check_traced_events(tracer, options.policy)
    state = tracer.tracker.state if tracer.tracker else None
    evaluations = _summarize_evaluations(events, state.log.counts if state else {})
    result = PostRunResult(code_findings)
    if evaluations:
        result = run_post_run_analysis(tracer, events, code_findings, options)
    findings = sorted(result.findings, key=lambda finding: not finding.is_alarm)
    # In a run, only the post-run audit checks for the target among the features.
    code_rules = [rule for rule in get_code_rule_names() if rule != target_in_features.RULE.name]
    checks = {rule: _get_check_result(rule, findings, options.policy, bool(evaluations)) for rule in code_rules}
    checks |= {check.rule: check for check in result.check_results}
    missing_groups = [name for name in tracer.groups if not state or name not in state.entities.names]
    notices = [*(f"No table had the group column `{name}`." for name in missing_groups), *result.notices]
    notices += [_COST_NOTICE] if any(finding.cost for finding in findings) else []
    untracked = _serialize_reasons(state.log.untracked_reasons if state else {})
    internal_errors = _serialize_reasons(tracer.internal_errors)
    failure = None if evaluations else _NO_EVALUATION_MESSAGE
    report = Report(
        "run",
        subject,
        findings,
        [checks[rule] for rule in get_rules() if rule in checks],
        options.policy,
        score=result.scores[0] if len(result.scores) == 1 else None,  # No score of several is free of all leaks.
        remarks=tuple(notices),
        details={"status": exit_status, "evaluations": evaluations, "lost": untracked, "faults": internal_errors},
        failure=f"{subject} failed, with exit status {exit_status}." if exit_status else failure,
        blocks=list(_iter_blocks(evaluations, untracked, internal_errors)),
    )
    errors = [f"The post-run audit failed: {error}" for error in result.errors]
    return apply_errors(report, [*errors, _INTERNAL_ERROR_MESSAGE] if internal_errors else errors)


def _get_check_result(
    rule: str, findings: Sequence[Finding], policy: ReportPolicy, has_evaluation: bool
) -> CheckResult:
    if rule not in policy.rules:
        return CheckResult(rule, "skipped", "not selected")
    if any(finding.rule == rule for finding in findings):
        return CheckResult(rule, "found")
    return CheckResult(rule, "passed") if has_evaluation else CheckResult(rule, "skipped", "no model was evaluated")


def _summarize_evaluations(events: Sequence[Event], counts: Mapping[Any, int]) -> list[dict[str, Any]]:
    """Return the JSON of the last score of each kind at each expression, with the number of such scores."""
    last_scores = {(event.span, event.kind): event for event in events if isinstance(event, ScoreEvent)}
    return [
        {
            "location": span.location.to_dict(),
            "kind": _KIND_NAMES[kind],
            "model": score.fit.name,
            "training_rows": score.fit.inputs.rows.row_count,
            "scored_rows": score.inputs.rows.row_count,
            "seen_rows": 0 if score.is_held_out else score.fit.inputs.rows.count_shared(score.inputs.rows),
            "held_out": score.is_held_out,
            "times": counts[span, kind],
        }
        for (span, kind), score in last_scores.items()
    ]


def _serialize_reasons(reasons: Mapping[Any, str]) -> list[dict[str, Any]]:
    def get_span_order(span: SourceSpan | None) -> tuple[str, int, int]:
        return get_sort_key(span.location) if span else ("", 0, 0)

    spans = sorted(reasons, key=get_span_order)
    return [{"location": span and span.location.to_dict(), "reason": reasons[span]} for span in spans]


def _iter_blocks(
    evaluations: list[dict[str, Any]], untracked: list[dict[str, Any]], internal_errors: list[dict[str, Any]]
) -> Iterator[Block]:
    if evaluations:
        yield Heading("Evaluations seen")
        rows = list(map(_format_evaluation, evaluations))
        yield Table(("Location", "Kind", "Model", "Fitted on", "Applied to"), rows)
    sections = {"Not tracked": untracked, "Internal errors in Leaktight (please report)": internal_errors}
    for title, entries in sections.items():
        if entries:
            yield Heading(title)
            yield Table(("Location", "Reason"), [(_format_location(entry), entry["reason"]) for entry in entries])


def _format_evaluation(evaluation: dict[str, Any]) -> tuple[str, ...]:
    kind, scored_count, seen_count = evaluation["kind"], evaluation["scored_rows"], evaluation["seen_rows"]
    if kind in (_KIND_NAMES[ScoreKind.FOLDS], _KIND_NAMES[ScoreKind.SEARCH]):
        scored_rows = f"{format_count(scored_count, 'row')}, in folds"
    elif 0 < seen_count < scored_count:
        scored_rows = f"{format_count(scored_count, 'row')}, {seen_count:,} in training"
    else:
        scored_rows = format_count(scored_count, "training row" if seen_count else "held-out row")
    repeats = f", {format_count(evaluation['times'], 'time')}" if evaluation["times"] > 1 else ""
    model = evaluation["model"].partition("(")[0]  # A model without a variable is named by its class.
    training_rows = format_count(evaluation["training_rows"], "row")
    return _format_location(evaluation), kind + repeats, model, training_rows, scored_rows


def _format_location(entry: dict[str, Any]) -> str:
    return str(Location(**entry["location"])) if entry["location"] else "-"
