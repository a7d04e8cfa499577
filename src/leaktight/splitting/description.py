"""The human-readable report of a split."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from leaktight.core import format_command, format_repeated_option
from leaktight.core.formatting import Tone, format_count, format_names, join_phrases
from leaktight.reporting import (
    Axis,
    BarChart,
    Block,
    Command,
    Document,
    Paragraph,
    SpanChart,
    Statistic,
    Statistics,
    Table,
)
from leaktight.splitting.link_selection import format_link
from leaktight.splitting.plan import SplitPlan
from leaktight.splitting.summary import LinkSummary, SplitSummary
from leaktight.tables import Dataset

MAX_DISPLAYED_CLASSES = 4  # More classes do not fit as table columns or chart series.
_SIZE_TOLERANCE = 0.02  # Absolute difference from a requested fraction. A larger one is reported.


def build_split_document(
    plan: SplitPlan,
    summary: SplitSummary,
    dropped_columns: Sequence[str],
    files: Mapping[str, Path],
    audit_command: str | None,
) -> Document:
    dataset = plan.dataset
    sizes = join_phrases(f"{partition.row_count:,} {partition.name}" for partition in summary.partitions)
    verdict = [f"{format_count(len(dataset), 'row')} were split into {sizes}.", *_describe_guarantees(plan, summary)]
    warnings = [_describe_crossing_link(link) for link in summary.links if link.crossing_count]
    warnings += _describe_absent_classes(summary)
    notices = [
        f"Dropped {format_count(row_count, 'row')}: {'it' if row_count == 1 else 'each'} {reason}."
        for reason, row_count in summary.dropped_counts.items()
    ]
    notices += [*_describe_size_deviation(plan, summary), *dataset.notices]
    if not plan.periods:
        notices += describe_unused_time_column(dataset.exclude_features(plan.options.available), "partitions")
    if dropped_columns:
        notices.append(f"Dropped from every partition: {format_names(dropped_columns)}.")
    if files:
        notices.append(f"Wrote {join_phrases(map(str, files.values()))}.")
    blocks: list[Block] = [
        _build_statistics(summary),
        _build_table(plan, summary),
        *_build_figures(plan, summary),
        *map(Paragraph, notices),
        *([Command("Check", audit_command)] if audit_command else []),
    ]
    subject = join_phrases(source.path.name for source in dataset.sources if source.path)
    tone: Tone = "doubtful" if warnings else "good"
    return Document("Split", " ".join(verdict + warnings), blocks, tone=tone, subject=subject)


def format_audit_command(files: Mapping[str, Path], options: Mapping[str, Sequence[str]]) -> str | None:
    """Return the command that audits the written `files`. `options` maps each option to its values."""
    if not files or not options.get("target"):
        return None
    paths = {name: f"./{path}" if str(path).startswith("-") else str(path) for name, path in files.items()}
    path_options = {name: [paths[name]] for name in ("validation", "test") if name in paths}
    arguments = ["leaktight", "audit", paths["train"]]
    for option, values in (*path_options.items(), *options.items()):
        arguments += [argument for value in values for argument in (f"--{option}", value)]
    return format_command(arguments)


def describe_unused_time_column(dataset: Dataset, subject: str) -> Iterator[str]:
    """Yield a notice that `subject` was split at random, if `dataset` has a date feature."""
    if date_columns := [name for name in dataset.features if dataset.columns[name].kind == "date"]:
        yield (
            f"The {subject} are not in chronological order. If the model will predict the future, add "
            f"{format_repeated_option('--time', date_columns[:1])}."
        )


def _describe_guarantees(plan: SplitPlan, summary: SplitSummary) -> Iterator[str]:
    if plan.periods:
        order = f"`{plan.dataset.time_column}`" if plan.dataset.time_column else "row order"
        yield f"By {order}, each partition ends before the next starts."
    intact_links = [item.link for item in summary.links if not item.crossing_count]
    if entities := [str(link) for link in intact_links if link.kind == "entity"]:
        yield f"No {' or '.join(entities)} is in two partitions."
    if duplicates := [format_link(link) for link in intact_links if link.kind != "entity"]:
        yield f"No two partitions share {' or '.join(dict.fromkeys(duplicates))}."


def _describe_crossing_link(summary: LinkSummary) -> str:
    link, counts = summary.link, f"{summary.crossing_count:,} of {summary.cluster_count:,}"
    consequence = "span several partitions, since keeping them intact would drop too many rows."
    if link.kind != "entity":
        return (
            f"{counts} clusters of {format_link(link)} {consequence} "
            "If a column says which rows belong together, give it as --group."
        )
    if link.pattern:
        subject, fix = str(link), "put it in a column and name that as --group"
    else:
        subject, fix = f"column {link}", f"add {format_repeated_option('--group', link.columns)}"
    return (
        f"The {subject} looks like a group key, and {counts} groups {consequence} "
        f"If the model must predict for new groups, {fix}."
    )


def _describe_absent_classes(summary: SplitSummary) -> Iterator[str]:
    for partition in summary.partitions:
        if labels := [str(label) for label, row_count in partition.class_counts.items() if not row_count]:
            noun = "class" if len(labels) == 1 else "classes"
            yield f"The {partition.name} set has no row of {noun} {format_names(labels)}."


def _describe_size_deviation(plan: SplitPlan, summary: SplitSummary) -> Iterator[str]:
    partitions = summary.partitions
    deviation = max(abs(summary.compute_fraction(partition) - partition.requested_fraction) for partition in partitions)
    if deviation > _SIZE_TOLERANCE and not plan.options.cutoffs:
        requested = join_phrases(f"{partition.requested_fraction:.0%}" for partition in partitions)
        constraints = "times" if plan.periods else "linked rows and classes"
        yield f"The sizes are as near to {requested} as the {constraints} allow."


def _build_statistics(summary: SplitSummary) -> Statistics:
    statistics = []
    for partition in summary.partitions:
        detail = f"{summary.compute_fraction(partition):.0%} of rows"
        statistics.append(Statistic(partition.name.capitalize(), f"{partition.row_count:,}", detail))
    if dropped_count := sum(summary.dropped_counts.values()):
        statistics.append(Statistic("Dropped", f"{dropped_count:,}", "in no partition", "doubtful"))
    return Statistics(statistics)


def _get_displayed_classes(plan: SplitPlan) -> Sequence[object]:
    classes = plan.dataset.target.classes if plan.dataset.target else ()
    return classes if len(classes) <= MAX_DISPLAYED_CLASSES else ()


def _build_table(plan: SplitPlan, summary: SplitSummary) -> Table:
    partitions, target = summary.partitions, plan.dataset.target
    columns = {
        "Partition": [partition.name for partition in partitions],
        "Rows": [f"{partition.row_count:,}" for partition in partitions],
        "Fraction": [f"{summary.compute_fraction(partition):.1%}" for partition in partitions],
    }
    classes = _get_displayed_classes(plan)
    for label in classes[1:] if len(classes) == 2 else classes:
        rates = [f"{partition.class_counts[label] / partition.row_count:.1%}" for partition in partitions]
        columns[f"{target and target.name} = {label}"] = rates
    if plan.periods:
        format_timestamp = plan.periods.time_scale.format_timestamp
        columns["From"] = [format_timestamp(partition.first_time) for partition in partitions]
        columns["To"] = [format_timestamp(partition.last_time) for partition in partitions]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _build_figures(plan: SplitPlan, summary: SplitSummary) -> Iterator[Block]:
    partitions, classes = summary.partitions, _get_displayed_classes(plan)
    series = {str(label): [partition.class_counts[label] for partition in partitions] for label in classes}
    yield BarChart(
        "Rows in each partition, by class" if series else "Rows in each partition",
        [partition.name for partition in partitions],
        series or {"rows": [partition.row_count for partition in partitions]},
        axis=Axis("rows"),
    )
    if plan.periods:
        time_scale = plan.periods.time_scale
        spans = {
            partition.name: [time_scale.build_span(partition.first_time, partition.last_time, partition.name)]
            for partition in partitions
        }
        caption = "Each bar runs from a partition's first row to its last."
        yield SpanChart("Partitions over time", spans, axis=time_scale.axis, caption=caption)
