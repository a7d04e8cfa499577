"""Infer how features were computed from an ordered series: a look-ahead leak, or a legitimate lag."""
