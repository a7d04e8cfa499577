"""Selecting by a score is a leak only if no other rows evaluate the selected model."""

RULE = "tuned-on-test"
SPLIT = (
    'X, y = table.drop(columns="y"), table["y"]',
    "X_train, X_test, y_train, y_test = train_test_split(X, y)",
)
SEARCH = "scores = [Ridge(alpha).fit(X_train, y_train).score(X_test, y_test) for alpha in (1, 10, 100)]"


def test_best_test_score_is_leak(lint_lines):
    assert lint_lines(*SPLIT, SEARCH, "print(max(scores))") == [(RULE, "leak", SEARCH)]


def test_comparison_without_selection_gets_note(lint_lines):
    assert lint_lines(*SPLIT, SEARCH, "print(scores)") == [(RULE, "note", SEARCH)]


def test_selection_followed_by_independent_score_passes(lint_lines):
    second_split = "X_train, X_final, y_train, y_final = train_test_split(X_train, y_train)"
    final_score = "print(Ridge().fit(X_train, y_train).score(X_final, y_final))"
    assert lint_lines(*SPLIT, second_split, SEARCH, "print(max(scores))", final_score) == []
