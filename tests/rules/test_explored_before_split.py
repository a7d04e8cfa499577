"""Exploration gets one note if it covers both the target and the test rows."""

RULE = "explored-before-split"
SPLIT = "train, test = train_test_split(table)"
EVALUATION = 'model = Ridge().fit(train[["a", "b"]], train["y"])', 'print(model.score(test[["a", "b"]], test["y"]))'


def test_only_first_exploration_of_all_rows_gets_note(lint_lines):
    first, second = "print(table.corr())", 'print(table.corr(method="spearman"))'
    assert lint_lines(first, second, SPLIT, *EVALUATION) == [(RULE, "note", first)]


def test_exploration_of_training_rows_passes(lint_lines):
    assert lint_lines(SPLIT, "print(train.corr())", *EVALUATION) == []


def test_exploration_without_target_passes(lint_lines):
    assert lint_lines('print(table[["a", "b"]].corr())', SPLIT, *EVALUATION) == []
