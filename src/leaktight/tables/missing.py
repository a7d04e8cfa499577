"""Strings that denote a missing value. Each set includes the one before it."""

# Written by programs, and never the name of a class.
LABEL_MISSING_TOKENS = (
    *("", "NA", "N/A", "N/a", "n/a", "#N/A", "#NA", "<NA>", "NaN", "NAN", "nan", "NaT"),
    *("NULL", "Null", "null", "(null)", "<null>", "(blank)", "\\N", "?"),
)
# Also typed by people. In a label column, the additional tokens can be classes.
STRING_MISSING_TOKENS = (*LABEL_MISSING_TOKENS, "None", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "n.a.", "N.A.")
_SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
# In lowercase, because matching is case-insensitive in columns of numbers and dates.
NUMERIC_MISSING_TOKENS = frozenset(map(str.lower, (*STRING_MISSING_TOKENS, *_SPREADSHEET_ERRORS, "missing", "nil")))
