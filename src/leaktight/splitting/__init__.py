"""Train, validation and test partitions, and cross-validation folds, that respect links and time.

This module imports nothing: `splitters` requires scikit-learn, which `split` does not load.
"""
