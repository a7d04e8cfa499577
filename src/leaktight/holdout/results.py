"""The results of `holdout.seal`, `score`, `advance` and `status`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leaktight.core.formatting import capitalize_first, format_count, format_names, format_number
from leaktight.holdout.final_result import FinalResult, choose_holdout_decimals
from leaktight.holdout.state import HoldoutState
from leaktight.holdout.vault_schema import FINAL, ID_COLUMN, PREDICTION_COLUMN, HoldoutQuery
from leaktight.reporting import Block, Document, Paragraph, Result, Table

_OUTCOMES_WITHOUT_SCORE = {"score": "no clear gain", "advance": "locked", "final": "undefined"}


@dataclass(frozen=True, repr=False)
class SealResult(Result):
    """The files that `holdout.seal` published.

    Attributes
    ----------
    train : Path
        The training rows, with labels.
    holdout : Path
        The held-out rows, without labels. For a time series with lag features, only the first horizon.
    train_rows : int
        The number of rows in `train`.
    released_rows : int
        The number of rows in `holdout`.
    remarks : sequence of str
        Notices on how the rows were split, and on the columns that were withheld.
    """

    state: HoldoutState
    train: Path
    holdout: Path
    train_rows: int
    released_rows: int
    remarks: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        return self.state.to_dict("seal") | {
            "train": str(self.train),
            "holdout": str(self.holdout),
            "vault": self.state.vault_path,
            "train_rows": self.train_rows,
            "released_rows": self.released_rows,
            "lags": self.state.metadata.lag_columns,
            "remarks": list(self.remarks),
        }

    def build_document(self) -> Document:
        state, metadata, output_directory = self.state, self.state.metadata, str(self.train.parent)
        files = [
            (str(self.train), f"{self.train_rows:,}", "the engineers", "rows to train on"),
            (str(self.holdout), f"{self.released_rows:,}", "the engineers", "rows to predict"),
            (state.vault_path, f"{sum(state.partition_sizes.values()):,}", "you alone", "the labels"),
        ]
        schedule = f"once on {format_count(state.partition_sizes[FINAL], 'untouched row')}"
        if state.interim_row_count:
            budget = format_count(metadata.query_budget, "time")
            schedule = f"up to {budget} on {state.interim_row_count:,} interim rows, and {schedule}"
        paragraphs = [
            f"Ask for a table with the columns `{ID_COLUMN}` and `{PREDICTION_COLUMN}`. A prediction is "
            f"{metadata.prediction_description}. It is scored by {state.metric_label}: {schedule}."
        ]
        if metadata.lag_columns:
            paragraphs.append(
                f"The labels of earlier rows can be read from {format_names(metadata.lag_columns)}. So this is only "
                f"the first of {format_count(metadata.horizon_count, 'horizon')}: `advance` locks its predictions and "
                "releases the next."
            )
        blocks: list[Block] = [
            Table(("File", "Rows", "For", "Content"), files),
            *map(Paragraph, [*paragraphs, *self.remarks]),
            *state.suggest_next_command(output_directory),
        ]
        verdict = (
            f"The holdout is sealed. Give the engineers the directory `{output_directory}`, and keep the vault and the "
            "original table from them."
        )
        return Document("Sealed holdout", verdict, blocks, tone="good", subject=state.subject)


@dataclass(frozen=True, repr=False)
class InterimResult(Result):
    """The feedback of `holdout.score` on one submission.

    Attributes
    ----------
    improved : bool
        Whether this submission beats the best earlier one by more than one standard error.
    score : float or None
        The best interim score so far, to three digits. It is this submission's score only if `improved`.
    looks_left : int
        The number of interim scores that can still be requested.
    """

    state: HoldoutState

    @property
    def improved(self) -> bool:
        return self.state.queries[-1].score is not None

    @property
    def score(self) -> float | None:
        return self.state.best_score

    @property
    def looks_left(self) -> int:
        return self.state.remaining_query_count

    def to_dict(self) -> dict[str, Any]:
        return self.state.to_dict("score") | {"improved": self.improved, "best": self.score}

    def build_document(self) -> Document:
        state = self.state
        if self.improved:
            outcome = f"The interim {state.metric_label} is {_format_score(self.score)}, the best so far."
        else:
            outcome = f"No clear gain. The best interim {state.metric_label} is still {_format_score(self.score)}."
        verdict = f"{outcome} Looks left: {self.looks_left:,} of {state.metadata.query_budget:,}."
        blocks: list[Block] = [*state.suggest_swapped_classes(self.score), *state.suggest_next_command()]
        return Document("Interim score", verdict, blocks, subject=state.subject)


@dataclass(frozen=True, repr=False)
class AdvanceResult(Result):
    """The horizon that `holdout.advance` released.

    Attributes
    ----------
    holdout : Path
        The rows of the horizon that now awaits predictions, without labels.
    """

    state: HoldoutState
    holdout: Path

    def to_dict(self) -> dict[str, Any]:
        return self.state.to_dict("advance") | {"holdout": str(self.holdout)}

    def build_document(self) -> Document:
        state = self.state
        verdict = (
            f"Horizon {state.current_horizon:,} of {state.metadata.horizon_count:,} is released. Give the engineers "
            f"`{self.holdout}`. Their earlier predictions are locked."
        )
        commands = state.suggest_next_command(str(self.holdout.parent))
        return Document("Next horizon", verdict, commands, subject=state.subject)


@dataclass(frozen=True, repr=False)
class StatusResult(Result):
    """The history of a holdout.

    Attributes
    ----------
    looks : sequence of HoldoutQuery
        Every recorded call of `score`, `advance` and `final`, oldest first.
    """

    state: HoldoutState

    @property
    def looks(self) -> Sequence[HoldoutQuery]:
        return self.state.queries

    def to_dict(self) -> dict[str, Any]:
        return self.state.to_dict("status") | {"best": self.state.best_score}

    def build_document(self) -> Document:
        state = self.state
        if state.final_query:
            verdict = FinalResult(state).build_document().verdict
        else:
            verdict = f"The final rows are untouched. Interim looks left: {state.remaining_query_count:,}."
            if state.metadata.horizon_count > 1:
                verdict += f" Horizon {state.current_horizon:,} of {state.metadata.horizon_count:,} is open."
        header = ("Look", "When (UTC)", "Command", "Submission", capitalize_first(state.metric_label))
        rows = [(str(number), *_format_query(query)) for number, query in enumerate(self.looks, 1)]
        blocks = [Table(header, rows) if rows else Paragraph("There has been no look yet.")]
        return Document("Holdout status", verdict, blocks, subject=state.subject)


def _format_score(score: float | None) -> str:
    return "undefined" if score is None else format_number(score, choose_holdout_decimals(score))


def _format_query(query: HoldoutQuery) -> tuple[str, ...]:
    outcome = _OUTCOMES_WITHOUT_SCORE[query.kind] if query.score is None else _format_score(query.score)
    return query.timestamp.removesuffix("+00:00").replace("T", " "), query.kind, query.submission, outcome
