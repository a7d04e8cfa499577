"""The result of a splitter's `describe` method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from leaktight.core.formatting import format_count
from leaktight.modeling import Fold
from leaktight.reporting import Axis, BarChart, Document, Figure, Result, SpanChart, Table
from leaktight.splitting.time_scale import TimeScale


@dataclass(frozen=True, repr=False)
class FoldSummary(Result):
    """The sizes of a splitter's folds. It prints as a table. A notebook and `write_html` also show `figure`."""

    splitter: str
    row_count: int
    folds: Sequence[dict[str, Any]]
    figure: Figure

    @classmethod
    def from_times(cls, splitter: str, folds: Iterable[Fold], times: pl.Series, time_scale: TimeScale) -> Self:
        """Summarize chronological `folds`, with the time range of each."""
        records, spans = [], {}
        for number, (train, test) in enumerate(folds, 1):
            train_times, test_times = times.gather(train), times.gather(test)
            first, last = test_times.min(), test_times.max()
            sides = (train_times.filter(train_times < first), train_times.filter(train_times > last))
            train_spans = [time_scale.build_span(side.min(), side.max(), "train") for side in sides if len(side)]
            spans[f"Fold {number}"] = [*train_spans, time_scale.build_span(first, last, "test")]
            test_from, test_to = map(time_scale.format_timestamp, (first, last))
            records.append({"train": len(train), "test": len(test), "test_from": test_from, "test_to": test_to})
        caption = "Blank intervals are used for neither training nor testing in that fold."
        figure = SpanChart("Folds over time", spans, axis=time_scale.axis, caption=caption)
        return cls(splitter, len(times), records, figure)

    @classmethod
    def from_labels(cls, splitter: str, folds: Iterable[Fold], labels: pl.Series) -> Self:
        """Summarize stratified `folds`, with the test row count of each of `labels`."""
        records = []
        test_counts: dict[str, list[float]] = {label: [] for label in labels.unique().sort()}
        for train, test in folds:
            records.append({"train": len(train), "test": len(test)})
            for label, counts in test_counts.items():
                counts.append(int((labels.gather(test) == label).sum()))
        names = [f"Fold {number}" for number in range(1, len(records) + 1)]
        figure = BarChart("Test rows in each fold", names, test_counts, axis=Axis("rows"))
        return cls(splitter, len(labels), records, figure)

    def to_dict(self) -> dict[str, Any]:
        return {"splitter": self.splitter, "rows": self.row_count, "folds": list(self.folds)}

    def build_document(self) -> Document:
        header = ["Fold", *(key.replace("_", " ").capitalize() for key in self.folds[0])]
        rows = [
            [str(number), *(f"{value:,}" if isinstance(value, int) else value for value in record.values())]
            for number, record in enumerate(self.folds, 1)
        ]
        verdict = f"{format_count(self.row_count, 'row')} make {format_count(len(self.folds), 'fold')}."
        return Document("Folds", verdict, (self.figure, Table(header, rows)), subject=" ".join(self.splitter.split()))
