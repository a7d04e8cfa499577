"""The two columns added to every row, and a pseudo-random hash that all engines compute identically."""

import narwhals as nw
import polars as pl

ROW_ID = "row"  # The index among all rows, from 0, in the order of the table arguments.
PARTITION = "part"
UNUSED, TRAIN, VALIDATION, TEST = -1, 0, 1, 2
PARTITION_NAMES = {TRAIN: "training", VALIDATION: "validation", TEST: "test"}

# Changing a constant of the hash changes every seeded split and sample.
_HASH_MODULUS = 2**31 - 1  # A prime. The product of two residues fits in 64 bits, so no engine overflows.
_HASH_MULTIPLIER, _HASH_SEED_MULTIPLIER, _HASH_OFFSET = 1_103_515_245, 7_919, 12_345
_HASH_ROUND_OFFSETS = (48_271, 1_664_525)


def add_row_ids(frame: pl.LazyFrame) -> pl.LazyFrame:
    return frame.with_row_index(ROW_ID).with_columns(pl.col(ROW_ID).cast(pl.Int64))


def hash_to_uniform(integer: nw.Expr, seed: int) -> nw.Expr:
    """Return a pseudo-random number in [0, 1) that depends only on `integer` and `seed`."""
    residue = integer.cast(nw.Int64) % _HASH_MODULUS
    state = (residue * _HASH_MULTIPLIER + seed * _HASH_SEED_MULTIPLIER + _HASH_OFFSET) % _HASH_MODULUS
    for offset in _HASH_ROUND_OFFSETS:
        state = (state * state + offset) % _HASH_MODULUS
    return state / _HASH_MODULUS
