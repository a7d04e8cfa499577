"""The public state of a holdout. It contains no label and no withheld score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leaktight.core import format_command
from leaktight.core.formatting import get_metric_label
from leaktight.holdout.vault_schema import FINAL, INTERIM, HoldoutQuery, VaultMetadata
from leaktight.reporting import Command, Paragraph
from leaktight.reporting.report import SCHEMA_VERSION

MIN_PLAUSIBLE_ROC_AUC = 0.4  # Random predictions seldom score lower. Probabilities of the wrong class do.


@dataclass(frozen=True)
class HoldoutState:
    vault_path: str
    metadata: VaultMetadata
    partition_sizes: Mapping[str, int]
    queries: Sequence[HoldoutQuery]

    def find_query_indices(self, kind: str) -> list[int]:
        return [index for index, query in enumerate(self.queries) if query.kind == kind]

    @property
    def best_query_index(self) -> int | None:
        """The index of the last interim query whose score was shown."""
        indices = (index for index in self.find_query_indices("score") if self.queries[index].score is not None)
        return max(indices, default=None)

    @property
    def best_score(self) -> float | None:
        return None if self.best_query_index is None else self.queries[self.best_query_index].score

    @property
    def final_query(self) -> HoldoutQuery | None:
        return next((query for query in self.queries if query.kind == "final"), None)

    @property
    def current_horizon(self) -> int:
        """The horizon that awaits predictions."""
        return len(self.find_query_indices("advance")) + 1

    @property
    def interim_row_count(self) -> int:
        return self.partition_sizes.get(INTERIM, 0)

    @property
    def remaining_query_count(self) -> int:
        """The number of interim scores that can still be requested."""
        if self.final_query or self.current_horizon > 1 or not self.interim_row_count:
            return 0
        return self.metadata.query_budget - len(self.queries)

    @property
    def metric_label(self) -> str:
        return get_metric_label(self.metadata.metric_name)

    @property
    def subject(self) -> str:
        return f"The holdout for `{self.metadata.target}`, sealed on {self.metadata.sealed_at.partition('T')[0]}"

    def suggest_next_command(self, output_directory: str | None = None) -> list[Command]:
        """Return the command for the next predictions, or nothing after the final score."""
        if self.final_query:
            return []
        options = []
        if self.remaining_query_count:
            label, subcommand = "For an interim score", "score"
        elif output_directory and self.current_horizon < self.metadata.horizon_count:
            label, subcommand, options = "For the next horizon", "advance", ["--out", output_directory]
        else:
            label, subcommand = "For the final score, once", "final"
        arguments = ["leaktight", "holdout", subcommand, "predictions.csv", "--vault", self.vault_path, *options]
        return [Command(label, format_command(arguments))]

    def suggest_swapped_classes(self, score: float | None) -> list[Paragraph]:
        """Return a hint if `score` is so low that the predictions may be probabilities of the other class."""
        if self.metadata.metric_name != "roc_auc" or score is None or score >= MIN_PLAUSIBLE_ROC_AUC:
            return []
        negative_class, positive_class = self.metadata.classes
        hint = (
            f"That is worse than chance. If the predictions are the probability of `{negative_class}` and not of "
            f"`{positive_class}`, the model's ROC AUC is {1 - score:.3f}."
        )
        return [Paragraph(hint)]

    def to_dict(self, subcommand: str) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "command": f"holdout {subcommand}",
            "target": self.metadata.target,
            "metric": self.metadata.metric_name,
            "sealed_at": self.metadata.sealed_at,
            "interim_rows": self.interim_row_count,
            "final_rows": self.partition_sizes[FINAL],
            "budget": self.metadata.query_budget,
            "looks_left": self.remaining_query_count,
            "horizon": self.current_horizon,
            "horizons": self.metadata.horizon_count,
            "looks": [query.to_dict() for query in self.queries],
        }
