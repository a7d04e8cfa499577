"""The table of library calls is unambiguous, and both `lint` and `run` account for every effect in it."""

import inspect
from collections import Counter

import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, train_test_split

from leaktight.dataflow.semantics import CallForm, Effect, arguments, get_effect, get_names
from leaktight.linter.handlers import registry as linter_registry
from leaktight.tracing.handlers import registry as tracing_registry


@pytest.mark.parametrize("registry", [linter_registry, tracing_registry], ids=["lint", "run"])
def test_every_effect_is_either_handled_or_unsupported(registry):
    assert set(Effect) - registry.HANDLED_EFFECTS == registry.UNSUPPORTED_EFFECTS


def test_no_call_has_two_effects():
    specs = [effect.value for effect in Effect.__members__.values()]
    call_counts = Counter((name, form) for spec in specs for name in spec.names.split() for form in spec.forms)

    assert [call for call, count in call_counts.items() if count > 1] == []


@pytest.mark.parametrize(
    ("name", "form", "expected"),
    [
        ("backfill", CallForm.METHOD, Effect.BACKWARD_FILL),
        ("resample", CallForm.METHOD, Effect.GROUP_BY_PERIOD),
        ("resample", CallForm.FUNCTION, Effect.RESAMPLE),
        ("transform", CallForm.METHOD, Effect.APPLY),
        ("transform", CallForm.ESTIMATOR_METHOD, Effect.TRANSFORM),
        ("read_csv", CallForm.FUNCTION, Effect.READ_TABLE),
        ("read_pickle", CallForm.FUNCTION, Effect.READ_OBJECT),
        ("read_csv", CallForm.ESTIMATOR_METHOD, None),
        ("split", CallForm.METHOD, None),
    ],
)
def test_effect_depends_on_name_and_form(name, form, expected):
    assert get_effect(name, form) is expected


def test_get_names_returns_aliases_of_all_effects():
    assert get_names(Effect.DIFFERENCE, Effect.HEAD) == {"diff", "pct_change", "head"}


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (pd.Series().shift, arguments.OFFSET),
        (pd.Series().diff, arguments.OFFSET),
        (pd.Series().rolling, arguments.WINDOW_SIZE),
        (pd.Series().rolling, arguments.CENTER),
        (pd.DataFrame().groupby, arguments.BY),
        (pd.DataFrame().nlargest, arguments.TOP_ROWS_COLUMNS),
        (pd.DataFrame().insert, arguments.INSERTED_COLUMN),
        (pd.DataFrame().insert, arguments.INSERTED_VALUE),
        (pd.DataFrame().merge, arguments.RIGHT_TABLE),
        (pd.cut, arguments.BINS),
        (Ridge().fit, arguments.LABELS),
        (GroupKFold().split, arguments.GROUPS),
        (train_test_split, arguments.SHUFFLE),
    ],
)
def test_argument_matches_library_signature(function, argument):
    parameters = inspect.signature(function).parameters
    [keyword] = set(argument.keywords) & set(parameters)

    assert argument.position in (None, list(parameters).index(keyword))
    assert argument.default in (None, parameters[keyword].default)
