"""The split plan: each row's partition, or the reason why the row is dropped."""

from dataclasses import dataclass, field, replace

import narwhals as nw

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_count, join_phrases
from leaktight.linkage import Link
from leaktight.splitting.assignment import MIN_SIZE_RATIO, STRATUM, assign_partitions, compute_stratum_edges
from leaktight.splitting.conflicts import resolve_group_conflicts
from leaktight.splitting.link_columns import LinkColumn, add_link_columns
from leaktight.splitting.link_selection import format_link, select_links
from leaktight.splitting.options import PlanOptions
from leaktight.splitting.periods import LABEL_END, ROW_TIME, Periods, build_time_exprs, choose_periods
from leaktight.splitting.queries import count_rows, count_rows_by_partition
from leaktight.splitting.time_scale import TimeScale
from leaktight.tables import ROW_ID, Dataset, FloatArray, collect, persist_frame
from leaktight.tables.engines import Frame

# Fraction of the rows that may be dropped to keep an inferred entity intact. Above it, the entity recurs
# throughout the table, as in a panel, and only the user knows whether it will be new in production.
_MAX_DROPPED_FRACTION = 0.1


@dataclass(eq=False)
class SplitPlan:
    """`rows` holds each usable row's `PARTITION`: an index into the partition names, or a key of `drop_reasons`.

    `incomplete_rows` maps a reason to the rows that lack the target or a time. `crossing_link_columns`
    are those of `link_columns` whose clusters remain in several partitions.
    """

    dataset: Dataset
    options: PlanOptions
    rows: Frame
    incomplete_rows: dict[str, Frame]
    links: list[Link]
    link_columns: list[LinkColumn]
    crossing_link_columns: list[LinkColumn] = field(default_factory=list)
    drop_reasons: dict[int, str] = field(default_factory=dict)
    periods: Periods | None = None

    def register_drop_reason(self, reason: str) -> int:
        """Return a new negative `PARTITION` value for the rows that are dropped for `reason`."""
        code = -1 - len(self.drop_reasons)
        self.drop_reasons[code] = reason
        return code

    def compute_sizes(self, rows: Frame) -> FloatArray:
        return count_rows_by_partition(rows, len(self.options.sizes))


def plan_split(dataset: Dataset, options: PlanOptions) -> SplitPlan:
    """Assign the rows of `dataset` to partitions. Raise `LeaktightError` if one would be empty."""
    time_scale, time_exprs = build_time_exprs(dataset, options)
    required_columns = [dataset.target.name if dataset.target else None, dataset.time_column, options.label_end]
    frame, incomplete_rows = dataset.frame, {}
    for name in dict.fromkeys(filter(None, required_columns)):
        is_missing = dataset.get_expr(name).is_null()
        incomplete_rows[f"has no `{name}`"] = frame.filter(is_missing).select(ROW_ID)
        frame = frame.filter(~is_missing)
    links = [link for link in select_links(dataset) if not _is_available_entity(link, options)]
    rows = frame.select(ROW_ID, _build_stratum_expr(dataset).alias(STRATUM), **time_exprs)
    rows, link_columns = add_link_columns(rows, replace(dataset, frame=frame), links)
    if (row_count := count_rows(rows)) < len(options.sizes):
        raise LeaktightError(
            f"The table has {format_count(row_count, 'usable row')}, too few for {len(options.sizes)} partitions."
        )
    plan = SplitPlan(dataset, options, rows, incomplete_rows, links, link_columns)
    unresolved = _split_by_time(plan, time_scale, row_count) if time_scale else _split_by_component(plan)
    for link_column in unresolved:
        _resolve_link(plan, link_column)
    return plan


def _is_available_entity(link: Link, options: PlanOptions) -> bool:
    return link.kind == "entity" and not link.is_declared and link.columns[0] in options.available


def _build_stratum_expr(dataset: Dataset) -> nw.Expr:
    """Return the index of a row's class, or of its decile of a numeric target."""
    if dataset.target is None:
        return nw.col(ROW_ID) * 0
    label, classes = dataset.get_expr(dataset.target.name), dataset.target.classes
    if dataset.target.has_classes:
        return label.replace_strict(classes, range(len(classes)), default=0, return_dtype=nw.Int64)
    edges = compute_stratum_edges(dataset.sample.get_series(dataset.target.name))
    return nw.sum_horizontal((label > edge).cast(nw.Int64) for edge in edges)


def _split_by_time(plan: SplitPlan, time_scale: TimeScale, row_count: int) -> list[LinkColumn]:
    """Assign the rows chronologically. Return all links, since any of them may span partitions."""
    plan.periods = choose_periods(plan.rows, row_count, time_scale, plan.options, plan.dataset.seed)
    reason = "has a label that ends too late for" if plan.options.label_end else "lies in the gap before"
    purge_code = plan.register_drop_reason(f"{reason} the next partition")
    plan.rows = persist_frame(plan.periods.assign_rows(plan.rows, purge_code))
    if not (sizes := plan.compute_sizes(plan.rows)).all():
        time_range = collect(plan.rows.select(nw.col(ROW_TIME).min(), nw.col(LABEL_END).max()))
        first, last = map(time_scale.format_timestamp, time_range.row(0))
        cutoffs = join_phrases(map(time_scale.format_timestamp, plan.periods.cutoffs))
        raise LeaktightError(
            f"No row is left for {plan.options.partition_names[sizes.argmin()]}. The times run from {first} to "
            f"{last}, and the split is at {cutoffs}. Move the cutoff, shorten the gap, or request fewer "
            "partitions with --sizes."
        )
    return plan.link_columns


def _split_by_component(plan: SplitPlan) -> list[LinkColumn]:
    """Assign connected components at random. Return the links omitted because they connect too many rows."""
    target, columns, fractions = plan.dataset.target, plan.link_columns, plan.options.fractions
    # Only the first link is enforced here. A later required link is enforced by dropping rows.
    required_count = int(bool(columns) and columns[0].is_required)
    names, has_classes = [column.name for column in columns], bool(target and target.has_classes)
    plan.rows, intact_names = assign_partitions(
        plan.rows, names, required_count, fractions, plan.dataset.seed, has_classes=has_classes
    )
    if not plan.compute_sizes(plan.rows).all():
        group_count = count_rows(plan.rows) - columns[0].non_first_row_count
        raise LeaktightError(
            f"Grouped by {format_link(columns[0].link)}, the rows form {format_count(group_count, 'group')}, "
            f"too few for {len(fractions)} partitions. Request fewer partitions with --sizes, or give more rows "
            "or a finer --group."
        )
    return [column for column in columns if column.name not in intact_names]


def _resolve_link(plan: SplitPlan, link_column: LinkColumn) -> None:
    """Drop rows until no cluster spans partitions, unless the link is inferred and too many rows would be lost."""
    sizes_before = plan.compute_sizes(plan.rows)
    drop_code = plan.register_drop_reason(f"{link_column.relation_phrase} a row in another partition")
    resolved = resolve_group_conflicts(plan.rows, link_column.name, sizes_before, drop_code, plan.dataset.seed)
    sizes_after = plan.compute_sizes(resolved)
    drops_many_rows = sizes_after.sum() < (1 - _MAX_DROPPED_FRACTION) * sizes_before.sum()
    is_panel_entity = link_column.link.kind == "entity" and drops_many_rows
    has_undersized_partition = (sizes_after <= MIN_SIZE_RATIO * sizes_before).any()
    if not link_column.is_required and (is_panel_entity or has_undersized_partition):
        plan.crossing_link_columns.append(link_column)
    elif sizes_after.all():
        plan.rows = resolved
    else:
        raise LeaktightError(
            f"No row is left for {plan.options.partition_names[sizes_after.argmin()]}: each one "
            f"{link_column.relation_phrase} a row that another partition needs. Request fewer partitions with --sizes, "
            "or omit a --group that the model will have seen in production."
        )
