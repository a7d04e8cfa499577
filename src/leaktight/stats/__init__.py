"""Descriptive statistics and significance tests on NumPy arrays."""
