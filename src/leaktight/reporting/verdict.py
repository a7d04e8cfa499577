"""The opening sentences of a report: whether the score can be trusted, and by how much it is inflated."""

from dataclasses import dataclass

from leaktight.core import Finding, Score, get_rule
from leaktight.core.formatting import (
    INTERVAL_PREFIX,
    Tone,
    choose_score_decimals,
    compute_inflation,
    format_count,
    format_estimate,
    format_names,
    format_number,
    format_sentence,
    format_severity_counts,
    get_metric_label,
    is_inflation_significant,
    join_phrases,
)
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.report_data import ReportData

MIN_ROWS_FOR_WEAK_LEAKS = 100  # Rows. On fewer, only a strong leak is significant, so a pass gets a warning.
MAX_LEAK_PHRASES = 3  # With more, the sentence gives the number of findings instead of listing them.


@dataclass(frozen=True)
class ReportVerdict:
    """`answer` is the short answer to "Can the score be trusted?", and `text` gives the reasons."""

    answer: str
    tone: Tone
    text: str


def build_verdict(report: ReportData) -> ReportVerdict:
    if report.failure:
        progress = f" Found so far: {format_severity_counts(report.findings)}." if report.findings else ""
        return ReportVerdict("Unknown", "neutral", f"The check is incomplete. {report.failure}{progress}")
    if not (alarms := report.alarms):
        return _build_verdict_without_alarms(report)
    sentences = [
        _build_headline(alarms, report.score),
        *_describe_scores(alarms, report.score),
        *_describe_coverage(report),
        *_describe_baseline_matches(report),
    ]
    if any(alarm.severity == "leak" for alarm in alarms):
        return ReportVerdict("Not as it stands", "bad", " ".join(sentences))
    return ReportVerdict("Not yet", "doubtful", " ".join(sentences))


def has_honest_score(alarms: list[Finding], score: Score) -> bool:
    """Return False if there are alarms and none could be mitigated, so that `score.honest` includes them all."""
    return not alarms or score.leaky != score.honest or any(alarm.cost for alarm in alarms)


def _format_honest_score(score: Score) -> str:
    return format_estimate(score.honest, score.honest_interval, choose_score_decimals(score), prefix=INTERVAL_PREFIX)


def _build_verdict_without_alarms(report: ReportData) -> ReportVerdict:
    if not report.findings and all(check.status == "skipped" for check in report.checks):
        return ReportVerdict("Unknown", "neutral", "Nothing was checked.")
    has_open_points = bool(report.unchecked_columns or report.details.get("questions"))
    sentences = _describe_coverage(report) or ["No rule found a leak." if has_open_points else "No leak was found."]
    if score := report.score:
        sentences.append(format_sentence(f"{get_metric_label(score.metric)} is {_format_honest_score(score)}"))
    if report.findings:
        sentences.append(f"{format_count(len(report.findings), 'note is', 'notes are')} worth reading.")
    if report.row_count is not None and report.row_count < MIN_ROWS_FOR_WEAK_LEAKS:
        sentences.append(f"On only {report.row_count} rows, a weak leak would not be detected.")
    if excluded_count := sum(check.rule not in report.policy.rules for check in report.checks):
        sentences.append(f"`--select` or `--skip` excluded {format_count(excluded_count, 'rule')}.")
    if report.unchecked_columns:
        return ReportVerdict("Unknown", "neutral", " ".join(sentences))
    if has_open_points:
        sentences.append("The result holds if the strongest features are known at prediction time.")
    return ReportVerdict("Yes, as far as was checked", "good", " ".join(sentences))


def _describe_coverage(report: ReportData) -> list[str]:
    if not report.unchecked_columns:
        return []
    return [f"The check is partial: {format_names(report.unchecked_columns)} could not be read."]


def _build_headline(alarms: list[Finding], score: Score | None) -> str:
    leaks = [alarm for alarm in alarms if alarm.severity == "leak"]
    outcome = "Leakage was found" if leaks else "Leakage is suspected"
    if score is None or score.leaky is None:
        return f"{outcome}."
    if not _is_score_inflated(alarms, score.leaky, score):
        is_fully_measured = all(alarm.cost for alarm in alarms)
        return f"{outcome}, but it does not measurably inflate this score." if is_fully_measured else f"{outcome}."
    if leaks == alarms or _has_significant_cost(leaks):
        return "The test score is inflated."
    return f"{outcome}, and the score may be inflated." if leaks else "The test score may be inflated."


def _has_significant_cost(findings: list[Finding]) -> bool:
    return any(finding.cost and is_inflation_significant(finding.cost) for finding in findings)


def _is_score_inflated(alarms: list[Finding], leaky_score: float, score: Score) -> bool:
    """Return whether `leaky_score` is better than the honest score, by a paired test or beyond its interval."""

    def is_exceeded(value: float) -> bool:
        return compute_inflation(score.metric, leaky_score - value) > 0

    exceeds_interval = all(map(is_exceeded, score.honest_interval))
    return is_exceeded(score.honest) and (exceeds_interval or _has_significant_cost(alarms))


def _describe_scores(alarms: list[Finding], score: Score | None) -> list[str]:
    if score is None:
        copula = "is" if len(alarms) == 1 else "are"
        return [f"There {copula} {format_severity_counts(alarms)}.", "The honest score was not measured."]
    metric_label = get_metric_label(score.metric)
    if not has_honest_score(alarms, score):
        unfixed_score = f"{metric_label} is {_format_honest_score(score)} before any fix"
        return [format_sentence(unfixed_score), "The honest score is unknown."]
    measured = [alarm for alarm in alarms if alarm.cost] or alarms
    sentences = [format_sentence(f"{metric_label} {_describe_change(score)} without {_format_leak_list(measured)}")]
    if suspects := [alarm for alarm in measured if alarm.severity == "suspect"]:
        sentences.append(f"That is the honest score if {_describe_assumption(suspects)}.")
    if unmeasured := [alarm for alarm in alarms if alarm not in measured]:
        sentences.append(f"It may be worse still: the effect of {format_severity_counts(unmeasured)} was not measured.")
    return sentences


def _describe_change(score: Score) -> str:
    """Return a verb phrase such as "falls from 0.99 to 0.84 (95% CI 0.80 to 0.88)"."""
    honest_text, decimals = _format_honest_score(score), choose_score_decimals(score)
    if score.leaky is None:
        return f"is {honest_text}"
    if round(score.leaky, decimals) == round(score.honest, decimals):
        return f"stays at {honest_text}"
    direction = "falls" if score.honest < score.leaky else "rises"
    return f"{direction} from {format_number(score.leaky, decimals)} to {honest_text}"


def _format_leak_list(alarms: list[Finding]) -> str:
    phrases = dict.fromkeys(phrase for alarm in alarms for phrase in FindingView(alarm).leak_phrases)
    return join_phrases(phrases) if len(phrases) <= MAX_LEAK_PHRASES else f"the {format_severity_counts(alarms)}"


def _describe_assumption(suspects: list[Finding]) -> str:
    """Return one clause for the condition under which all `suspects` are leaks."""
    rules = [get_rule(suspect.rule) for suspect in suspects]
    columns = dict.fromkeys(name for suspect in suspects for name in suspect.columns)
    if all(rule.asks_availability for rule in rules) and 0 < len(columns) <= MAX_LEAK_PHRASES:
        return f"{format_names(columns)} {'is' if len(columns) == 1 else 'are'} unavailable at prediction time"
    if len(suspects) > 1:
        return f"{'both' if len(suspects) == 2 else f'all {len(suspects)}'} suspects are leaks"
    return (rules[0].assumption or "the suspect is a leak").format(columns=format_names(columns))


def _describe_baseline_matches(report: ReportData) -> list[str]:
    accepted = [view.finding for view in report.baseline_views if view.finding.is_alarm]
    if len(accepted) == len(report.alarms):
        return ["All of this is in the baseline: nothing is new."]
    return [f"The baseline has {format_severity_counts(accepted)}; the rest is new."] if accepted else []
