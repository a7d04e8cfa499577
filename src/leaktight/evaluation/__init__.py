"""`evaluate`, a cross-validated score without leakage, and in `injection`, `experiment`."""
