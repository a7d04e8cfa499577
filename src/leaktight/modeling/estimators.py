"""The built-in estimators. scikit-learn is imported lazily, since its import takes a second."""

from typing import Any

lazy from sklearn import base, ensemble, impute, linear_model, pipeline, preprocessing

from leaktight.modeling.many_classes import MAX_DENSE_CLASS_COUNT, ClassEmbeddingForest

LINEAR_MODEL_NAMES = ("logistic", "linear")
MODEL_NAMES = ("boosting", "forest", *LINEAR_MODEL_NAMES)
_MAX_BOOSTED_CLASS_COUNT = 20  # Boosting fits trees for each class, so extra trees are faster above this count.


def build_estimator(name: str, seed: int, row_count: int, class_count: int) -> Any:
    """Return the unfitted estimator `name`, a regressor if `class_count` is 0. Its settings favor fit speed."""
    if name in LINEAR_MODEL_NAMES:
        model = linear_model.LogisticRegression(max_iter=300) if class_count else linear_model.Ridge()
        return pipeline.make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler(), model)
    if name == "boosting" and class_count <= _MAX_BOOSTED_CLASS_COUNT:
        booster = ensemble.HistGradientBoostingClassifier if class_count else ensemble.HistGradientBoostingRegressor
        return booster(
            max_iter=50 if class_count <= 2 else 25,
            learning_rate=0.15 if class_count <= 2 else 0.25,
            min_samples_leaf=max(2, min(row_count // 50, 10)),
            l2_regularization=1.0,
            max_bins=127,
            early_stopping=False,
            random_state=seed,
        )
    is_classifier = 0 < class_count <= MAX_DENSE_CLASS_COUNT
    options = {"max_features": "sqrt" if class_count else 1 / 3, "random_state": seed}
    if name == "forest":
        forest = (ensemble.RandomForestClassifier if is_classifier else ensemble.RandomForestRegressor)(60, **options)
    else:
        extra_trees = ensemble.ExtraTreesClassifier if is_classifier else ensemble.ExtraTreesRegressor
        forest = extra_trees(40, min_samples_leaf=2, **options)
    return ClassEmbeddingForest(forest, seed) if class_count > MAX_DENSE_CLASS_COUNT else forest


def clone_with_seed(estimator: Any, seed: int) -> Any:
    """Return an unfitted clone of `estimator` in which every `random_state=None` is set to `seed`."""
    clone = base.clone(estimator)
    unset_names = (name for name, value in clone.get_params().items() if value is None)
    return clone.set_params(**{name: seed for name in unset_names if name.endswith("random_state")})
