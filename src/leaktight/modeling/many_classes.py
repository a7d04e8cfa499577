"""A classifier whose fitted size does not depend on the number of classes."""

from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_array
lazy from sklearn.preprocessing import OneHotEncoder, normalize

from leaktight.tables import FloatArray, IntArray

MAX_DENSE_CLASS_COUNT = 100  # A scikit-learn tree stores 8 bytes per node and class: 500 MB per forest at this count.
_EMBEDDING_DIMENSIONS = 32  # Approximates the Gini impurity of a split to within about 25%.


class ClassEmbeddingForest:
    """A regression forest on a random projection of the one-hot labels.

    The variance of the projection is proportional to the Gini impurity in expectation, so the
    splits resemble a classification forest's. Class frequencies per leaf are stored sparsely.
    """

    def __init__(self, regressor: Any, seed: int) -> None:
        self._regressor, self._seed = regressor, seed

    def fit(self, features: FloatArray, labels: IntArray) -> Self:
        """Fit on `labels`, which are consecutive integers from 0."""
        self.classes_ = np.arange(labels.max() + 1)
        embedding = np.random.default_rng(self._seed).normal(size=(len(self.classes_), _EMBEDDING_DIMENSIONS))
        leaves = self._regressor.fit(features, embedding[labels]).apply(features)
        self._leaf_encoder = OneHotEncoder(dtype=np.float32, handle_unknown="ignore")
        membership = self._leaf_encoder.fit_transform(leaves)
        one_hot = csr_array((np.ones(len(labels), np.float32), (np.arange(len(labels)), labels)))
        self._leaf_frequencies = normalize(membership.T @ one_hot, norm="l1") / leaves.shape[1]
        return self

    def predict_proba(self, features: FloatArray) -> Any:
        """Return the mean class frequencies of each row's leaves, as float32."""
        membership = self._leaf_encoder.transform(self._regressor.apply(features))
        return (membership @ self._leaf_frequencies).toarray()
