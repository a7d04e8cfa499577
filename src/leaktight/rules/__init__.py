"""The rules. Each is one module or package that defines `RULE` and registers its checks.

Every command imports every rule, and `lint` must not load NumPy, Polars or scikit-learn. So a rule's
top module imports everything but the standard library, `core` and the registry with `lazy import`.
"""
