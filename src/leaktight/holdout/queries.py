"""The public functions that query a vault. Each commits its record before it returns a result."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from leaktight.core import LeaktightError
from leaktight.core.atomic_write import write_atomically
from leaktight.core.config import Settings
from leaktight.core.formatting import format_count
from leaktight.holdout.final_result import FinalResult
from leaktight.holdout.results import AdvanceResult, InterimResult, StatusResult
from leaktight.holdout.scoring import compute_ladder_score, evaluate_final_submission, validate_claim
from leaktight.holdout.state import HoldoutState
from leaktight.holdout.submission import Submission
from leaktight.holdout.vault import Vault, open_vault
from leaktight.holdout.vault_schema import FINAL, ID_COLUMN, INTERIM, MIN_PARTITION_ROWS, HoldoutQuery
from leaktight.tables import ReadArgument

FilePath = str | os.PathLike[str]


def score(predictions: Any, *, vault: FilePath, probability_of: Any = None, read: ReadArgument = None) -> InterimResult:
    """Score predictions on the interim rows, which spends one look of the budget.

    The score is revealed only if it beats the best so far by more than one standard error.

    Parameters
    ----------
    predictions : path or data frame
        One row per released row, with the columns `row_id` and `prediction`. A prediction is a class, a number or,
        for two classes, a probability.
    vault : path
        The file that `seal` created.
    probability_of : class label, optional
        For two classes, the class whose probability is predicted. By default, the one that sorts last.
    read : dict, optional
        How to parse a file of `predictions`, such as `{"decimal": ","}`.

    Returns
    -------
    InterimResult

    Raises
    ------
    LeaktightError
        If `predictions` is invalid, no look is left, or `final` has been called. No look is spent.

    Examples
    --------
    >>> import numpy as np
    >>> import polars as pl
    >>> from leaktight import holdout
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> sealed = holdout.seal({"x": x, "y": x + noise}, target="y", out="public", vault="owner.vault")
    >>> predictions = pl.read_parquet(sealed.holdout).select("row_id", prediction="x")
    >>> result = holdout.score(predictions, vault="owner.vault")
    >>> result.improved, result.looks_left
    (True, 19)
    """
    submission = _read_submission(predictions, read, probability_of)
    with open_vault(vault, write=True) as database:
        state = _read_active_state(database)
        _validate_remaining_budget(state)
        rows = database.read_rows(last_horizon=1)
        values = submission.parse_predictions(rows[ID_COLUMN], state.metadata)
        is_interim = (rows["part"] == INTERIM).to_numpy()
        best_index = state.best_query_index
        best_values = None if best_index is None else database.read_predictions(best_index)[is_interim]
        new_score = compute_ladder_score(state.metadata, rows.filter(is_interim), values[is_interim], best_values)
        query = HoldoutQuery("score", submission.name, int(is_interim.sum()), new_score)
        database.record_query(query, None if new_score is None else values)
        return InterimResult(database.read_state())


def advance(
    predictions: Any = None, *, vault: FilePath, out: FilePath, probability_of: Any = None, read: ReadArgument = None
) -> AdvanceResult:
    """In a time series, lock the predictions for the current horizon and release the next horizon.

    This ends interim scoring.

    Parameters
    ----------
    predictions : path or data frame, optional
        As in `score`, for the current horizon. If omitted, the file of the current horizon is written again.
    vault : path
        The file that `seal` created.
    out : path
        An existing directory, in which the horizon's file is written.
    probability_of : class label, optional
        For two classes, the class whose probability is predicted. By default, the one that sorts last.
    read : dict, optional
        How to parse a file of `predictions`, such as `{"decimal": ","}`.

    Returns
    -------
    AdvanceResult

    Raises
    ------
    LeaktightError
        If `predictions` is invalid, all horizons are released, or `out` has a different file of the same name.

    Examples
    --------
    >>> import numpy as np
    >>> import polars as pl
    >>> from leaktight import holdout
    >>> sales = np.random.default_rng(0).normal(size=101)
    >>> table = {"day": np.arange(100), "yesterday": sales[:-1], "sales": sales[1:]}
    >>> sealed = holdout.seal(table, target="sales", time="day", out="public", vault="owner.vault")
    >>> predictions = pl.read_parquet(sealed.holdout).select("row_id", prediction="yesterday")
    >>> holdout.advance(predictions, vault="owner.vault", out="public").holdout.name
    'holdout-2.parquet'
    """
    submission = None if predictions is None else _read_submission(predictions, read, probability_of)
    if not Path(out).is_dir():
        raise LeaktightError(f"--out {out} is not a directory. Pass the one that `seal` wrote.")
    with open_vault(vault, write=True) as database:
        metadata, current_horizon = database.metadata, _read_active_state(database).current_horizon
        horizon_to_write = current_horizon + 1 if submission else current_horizon
        if horizon_to_write > metadata.horizon_count or metadata.horizon_count == 1:
            raise LeaktightError("All held-out rows are released. Continue with `holdout final`.")
        if horizon_to_write == 1:
            raise LeaktightError("Pass the predictions for the first horizon to release the second.")
        path = Path(out, f"holdout-{horizon_to_write}{metadata.file_suffix}")
        content = database.read_horizon_file(horizon_to_write)
        if path.exists() and path.read_bytes() != content:
            raise LeaktightError(f"{path} already exists, with other content. Move it, or pass another --out.")
        if submission:
            ids = database.read_rows(current_horizon).filter(horizon=current_horizon)[ID_COLUMN]
            values = submission.parse_predictions(ids, metadata)
            database.record_query(HoldoutQuery("advance", submission.name, len(ids)), values)
        state = database.read_state()
    try:
        write_atomically(path, content)
    except LeaktightError as error:
        raise LeaktightError(f"{error} Run `advance` again without predictions.") from None
    return AdvanceResult(state, path)


def final(
    predictions: Any,
    *,
    vault: FilePath,
    claimed: float | None = None,
    probability_of: Any = None,
    read: ReadArgument = None,
) -> FinalResult:
    """Score predictions on the final rows, and test a claimed score. This works once per vault.

    Parameters
    ----------
    predictions : path or data frame
        As in `score`. In a time series, these are for the current horizon, and are scored together with the
        predictions that `advance` locked.
    vault : path
        The file that `seal` created.
    claimed : float, optional
        The claimed score, in the metric of the seal. It is refuted if the whole 95% confidence interval is worse.
        A claim inside the interval stands, unless the interval also contains the dummy baseline or rests on fewer
        than four independent groups: the result is then inconclusive.
    probability_of : class label, optional
        For two classes, the class whose probability is predicted. By default, the one that sorts last.
    read : dict, optional
        How to parse a file of `predictions`, such as `{"decimal": ","}`.

    Returns
    -------
    FinalResult

    Raises
    ------
    LeaktightError
        If `predictions` or `claimed` is invalid, or `final` has already been called. No look is spent.

    Examples
    --------
    >>> import numpy as np
    >>> import polars as pl
    >>> from leaktight import holdout
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> sealed = holdout.seal({"x": x, "y": x + noise}, target="y", out="public", vault="owner.vault")
    >>> predictions = pl.read_parquet(sealed.holdout).select("row_id", prediction="x")
    >>> result = holdout.final(predictions, vault="owner.vault", claimed=0.95)
    >>> result.stands, result.beats_baseline
    (False, True)
    """
    submission = _read_submission(predictions, read, probability_of)
    with open_vault(vault, write=True) as database:
        state = _read_active_state(database)
        validate_claim(state.metadata, claimed)
        rows = database.read_rows(state.current_horizon)
        values = submission.parse_predictions(rows.filter(horizon=state.current_horizon)[ID_COLUMN], state.metadata)
        locked_values = map(database.read_predictions, state.find_query_indices("advance"))
        is_final = (rows["part"] == FINAL).to_numpy()
        final_rows, final_values = rows.filter(is_final), np.concatenate([*locked_values, values])[is_final]
        if len(final_rows) < MIN_PARTITION_ROWS:
            raise LeaktightError(
                f"The released horizons have {format_count(len(final_rows), 'row')}, and a score needs "
                f"{MIN_PARTITION_ROWS}. Release more with `leaktight holdout advance`. No look was spent."
            )
        claim = None if claimed is None else float(claimed)
        query = evaluate_final_submission(state.metadata, final_rows, final_values, submission.name, claim)
        database.record_query(query, values)
        return FinalResult(database.read_state())


def status(*, vault: FilePath) -> StatusResult:
    """Return the history of a holdout. This spends no look, and reveals no withheld score.

    Parameters
    ----------
    vault : path
        The file that `seal` created.

    Returns
    -------
    StatusResult

    Raises
    ------
    LeaktightError
        If `vault` is not a vault, or has a later format version.

    Examples
    --------
    >>> import numpy as np
    >>> import polars as pl
    >>> from leaktight import holdout
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> sealed = holdout.seal({"x": x, "y": x + noise}, target="y", out="public", vault="owner.vault")
    >>> predictions = pl.read_parquet(sealed.holdout).select("row_id", prediction="x")
    >>> _ = holdout.score(predictions, vault="owner.vault")
    >>> [look.kind for look in holdout.status(vault="owner.vault").looks]
    ['score']
    """
    with open_vault(vault, write=False) as database:
        return StatusResult(database.read_state())


def _read_submission(predictions: Any, read: ReadArgument, probability_of: Any) -> Submission:
    return Submission.from_table(predictions, Settings.load_nearest().resolve_read(read), probability_of)


def _read_active_state(database: Vault) -> HoldoutState:
    """Return the state, or raise `LeaktightError` if the final score has been taken."""
    if (state := database.read_state()).final_query:
        raise LeaktightError(
            f"The final score was taken at {state.final_query.timestamp}, and the holdout is used up. "
            "`leaktight holdout status` shows it."
        )
    return state


def _validate_remaining_budget(state: HoldoutState) -> None:
    if not state.interim_row_count or state.current_horizon > 1:
        raise LeaktightError(
            "This holdout has no interim rows to score: they need three --sizes, and a time series has them only on "
            "its first horizon, if that is large enough. Continue with `leaktight holdout advance` or `final`."
        )
    if not state.remaining_query_count:
        budget = format_count(state.metadata.query_budget, "look")
        raise LeaktightError(f"The budget of {budget} is spent. Only `leaktight holdout final` is left.")
