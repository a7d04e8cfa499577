"""A training score is a leak only if the model has no held-out score."""

RULE = "scored-on-training"
FIT_ALL_ROWS = 'X, y = table.drop(columns="y"), table["y"]', "model = Ridge().fit(X, y)"
TRAINING_SCORE = "print(model.score(X, y))"


def test_training_score_alone_is_leak(lint_lines):
    assert lint_lines(*FIT_ALL_ROWS, TRAINING_SCORE) == [(RULE, "leak", TRAINING_SCORE)]


def test_models_scored_on_same_training_rows_share_one_finding(lint_lines):
    second_model = "other = Ridge(alpha=2).fit(X, y)", "print(other.score(X, y))"
    assert lint_lines(*FIT_ALL_ROWS, TRAINING_SCORE, *second_model) == [(RULE, "leak", TRAINING_SCORE)]


def test_final_refit_after_cross_validation_passes(lint_lines):
    assert lint_lines(FIT_ALL_ROWS[0], "print(cross_val_score(Ridge(), X, y))", FIT_ALL_ROWS[1], TRAINING_SCORE) == []


def test_prediction_without_labels_passes(lint_lines):
    assert lint_lines(*FIT_ALL_ROWS, "print(model.predict(X))") == []
