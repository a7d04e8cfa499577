"""The options of a traced run."""

from dataclasses import dataclass

from leaktight.reporting import ReportPolicy


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The arguments of `run`, merged with the settings.

    The fields from `ignored` onwards come only from the settings, and apply to the post-run audit and the costs as
    they do to `audit`. `available`, `ignored` and `unavailable` may name columns that the model did not receive.
    """

    policy: ReportPolicy
    groups: tuple[str, ...]
    available: tuple[str, ...]
    seed: int
    measures_cost: bool
    ignored: tuple[str, ...]
    unavailable: tuple[str, ...]
    task: str | None
    metric: str | None
    model: str | None
    expected_score: float | None
