"""The report sections on scores: the key numbers, and the plot of score inflation."""

from leaktight.core import Cost
from leaktight.core.formatting import (
    ERROR_METRICS,
    INTERVAL_PREFIX,
    capitalize_first,
    choose_score_decimals,
    describe_cost,
    format_number,
    format_severity_counts,
    get_metric_label,
    join_phrases,
)
from leaktight.reporting.document import Block, Heading, Statistic, Statistics
from leaktight.reporting.figures import Axis, Estimate, IntervalPlot
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.report_data import ReportData
from leaktight.reporting.verdict import has_honest_score


def build_score_statistics(report: ReportData) -> list[Block]:
    if (score := report.score) is None:
        return []
    metric_label, decimals = get_metric_label(score.metric), choose_score_decimals(score)
    statistics = []
    if report.alarms and score.leaky is not None:
        statistics.append(Statistic("Original score", format_number(score.leaky, decimals), metric_label, "bad"))
    if has_honest_score(report.alarms, score):
        low, high = (format_number(bound, decimals) for bound in score.honest_interval)
        detail = f"{metric_label}, {INTERVAL_PREFIX}{low} to {high}"
        statistics.append(Statistic("Honest score", format_number(score.honest, decimals), detail, "good"))
    else:
        statistics.append(Statistic("Honest score", "Unknown", "not measurable on this data"))
    if score.baseline is not None:
        detail = f"ignores the features; perfect is {0 if score.metric in ERROR_METRICS else 1}"
        statistics.append(Statistic("Dummy baseline", format_number(score.baseline, decimals), detail))
    severity_counts = format_severity_counts(report.findings) or "nothing to fix"
    return [Statistics([*statistics, Statistic("Findings", f"{len(report.findings):,}", severity_counts)])]


def build_inflation_section(report: ReportData) -> list[Block]:
    """Plot the original score, the score with each finding alone, and the honest score."""
    score = report.score
    costs = [(view, cost) for view in report.views if (cost := view.finding.cost)]
    if score is None or score.leaky is None or not costs:
        return []
    estimates = [Estimate("Original", score.leaky, is_leaky=True)]
    caption = "Each line is a 95% confidence interval."
    if len(costs) > 1:
        estimates += [_build_finding_estimate(view, cost) for view, cost in costs]
        caption += " One leak can mask another, so each is measured with the others fixed. The effects do not add up."
    estimates.append(Estimate("Honest", score.honest, score.honest_interval, annotation="all findings fixed"))
    direction = "lower" if score.metric in ERROR_METRICS else "higher"
    axis = Axis(f"{capitalize_first(get_metric_label(score.metric))} ({direction} is better)")
    baseline = None if score.baseline is None else Estimate("dummy baseline", score.baseline)
    plot = IntervalPlot("The score with and without each finding", estimates, baseline, axis=axis, caption=caption)
    return [Heading("Score inflation"), plot]


def _build_finding_estimate(view: FindingView, cost: Cost) -> Estimate:
    """Return the score with this finding alone, with its interval clipped to the range of the metric."""
    low, high = (cost.honest + bound for bound in cost.interval)
    interval = (max(low, 0), high) if cost.metric in ERROR_METRICS else (low, min(high, 1))
    label = f"One {view.finding.severity}: {join_phrases(view.leak_phrases)}"
    return Estimate(label, cost.leaky, interval, is_leaky=True, annotation=describe_cost(cost))
