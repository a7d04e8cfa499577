"""Near-duplicates among texts, by MinHash over shingles: their words and pairs of adjacent words."""

import numpy as np
import numpy.typing as npt
import polars as pl

from leaktight.linkage.near_duplicates.pairs import (
    MAX_LABEL_NOISE,
    MatchSummary,
    RowLabels,
    RowMatches,
    is_agreement_significant,
    match_by_key,
    select_one_per_cluster,
)
from leaktight.stats.descriptive import count_distinct, find_first_occurrences
from leaktight.tables import IntArray

type _ShingleHashes = npt.NDArray[np.uint32]

_MAX_CHARACTERS, _BATCH_TEXTS = 1500, 5_000  # Bound the run time and the memory use.
_HASH_SEED, _PAIR_HASH_MULTIPLIER = 0, np.uint64(0x9E3779B97F4A7C15)  # Constants of the hash functions.
_HASH_COUNT, _BAND_WIDTH = 90, 3  # 30 bands of 3 find 86% of the pairs at `_MIN_SIMILARITY`, and 98% at 0.5.
_MIN_SIMILARITY = 0.4  # Jaccard similarity of shingles. Changing one word in three leaves about this much.
_MIN_SHINGLES = 9  # Five words. Shorter texts, such as names, match by chance.
_MIN_LONG_SHINGLES, _MIN_LONG_MATCHES = 15, 3  # Three matches of eight words or more need no confirmation by labels.
# A shingle in more than this fraction, and this count, of the texts is boilerplate that indicates no duplication.
_MAX_SHINGLE_FREQUENCY, _MAX_SHINGLE_COUNT = 0.2, 10
_CONTROL_COUNT = 32  # Random texts per match, which give the chance rate of label agreement.
# Chinese and Japanese have no spaces between words, so each of their characters counts as a word.
_WORD_PATTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}--\p{Hiragana}--\p{Katakana}]+"


def match_texts(
    texts: pl.Series, queries: IntArray, candidates: IntArray, labels: RowLabels, seed: int
) -> RowMatches | None:
    """Return the `queries` whose text is similar to that of one of `candidates`, if chance does not explain them."""
    signatures, shingle_counts = _compute_signatures(texts)
    queries, candidates = (rows[shingle_counts[rows] >= _MIN_SHINGLES] for rows in (queries, candidates))
    if not len(queries) or not len(candidates):
        return None
    rows, partners = _find_candidate_pairs(signatures, queries, candidates)
    similarities = (signatures[rows] == signatures[partners]).mean(axis=1)
    is_similar = similarities >= _MIN_SIMILARITY
    rows, partners, similarities = rows[is_similar], partners[is_similar], similarities[is_similar]
    order = np.lexsort((-similarities, rows))
    best_pairs = order[find_first_occurrences(rows[order])]
    best_rows, best_partners = rows[best_pairs], partners[best_pairs]
    independent = select_one_per_cluster(labels.are_valid(best_rows) & labels.are_valid(best_partners), best_partners)
    agrees = labels.are_equal(best_rows[independent], best_partners[independent])
    controls = np.random.default_rng(seed).choice(candidates, (len(independent), _CONTROL_COUNT))
    baseline_rates = labels.are_equal(best_rows[independent, None], controls).mean(axis=1)
    # Texts generated from a template also resemble each other, but then their labels differ.
    long_match_count = count_distinct(best_partners[shingle_counts[best_rows] >= _MIN_LONG_SHINGLES])
    is_uncontradicted = long_match_count >= _MIN_LONG_MATCHES and (~agrees).sum() <= MAX_LABEL_NOISE * len(agrees)
    if not is_uncontradicted and not is_agreement_significant(agrees, baseline_rates, test_count=1):
        return None
    summary = MatchSummary(text_similarity=float(np.median(similarities[best_pairs])))
    return RowMatches(rows, partners, summary.with_label_agreement(agrees, baseline_rates))


def _compute_signatures(texts: pl.Series) -> tuple[_ShingleHashes, IntArray]:
    """Return each text's MinHash signature and its number of shingles, without boilerplate."""
    boilerplate = _find_boilerplate(texts.gather_every(len(texts) // _BATCH_TEXTS + 1))
    multipliers = np.random.default_rng(_HASH_SEED).integers(2**31, size=_HASH_COUNT, dtype=np.uint32) * 2 + 1
    signatures, shingle_counts = np.zeros((len(texts), _HASH_COUNT), np.uint32), np.zeros(len(texts), np.int64)
    for offset in range(0, len(texts), _BATCH_TEXTS):
        rows, shingles = _hash_shingles(texts.slice(offset, _BATCH_TEXTS))
        is_informative = ~pl.Series(shingles).is_in(boilerplate.implode()).to_numpy()
        rows, shingles = offset + rows[is_informative], shingles[is_informative]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        shingle_counts[rows[starts]] = np.diff(starts, append=len(rows))
        for index, multiplier in enumerate(multipliers):
            signatures[rows[starts], index] = np.minimum.reduceat(shingles * multiplier, starts)
    return signatures, shingle_counts


def _hash_shingles(texts: pl.Series) -> tuple[IntArray, _ShingleHashes]:
    """Return the text index, ascending, and the hash of every shingle."""
    word_lists = texts.str.slice(0, _MAX_CHARACTERS).str.to_lowercase().str.extract_all(_WORD_PATTERN)
    words = word_lists.to_frame("word").with_row_index("row").explode("word").drop_nulls()
    rows, word_hashes = words["row"].to_numpy().astype(np.int64), words["word"].hash().to_numpy()
    next_hashes = np.where(np.roll(rows, -1) == rows, np.roll(word_hashes, -1), 1)
    pair_hashes = word_hashes * _PAIR_HASH_MULTIPLIER + next_hashes
    return np.repeat(rows, 2), (np.c_[word_hashes, pair_hashes].ravel() >> 32).astype(np.uint32)


def _find_boilerplate(texts: pl.Series) -> pl.Series:
    rows, shingles = _hash_shingles(texts)
    counts = pl.DataFrame({"row": rows, "shingle": shingles}).unique()["shingle"].value_counts()
    return counts.filter(pl.col("count") > max(_MAX_SHINGLE_FREQUENCY * len(texts), _MAX_SHINGLE_COUNT))["shingle"]


def _find_candidate_pairs(
    signatures: _ShingleHashes, queries: IntArray, candidates: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the distinct pairs of a query and the first candidate that equals it in some band of the signature."""
    multipliers = np.random.default_rng(_HASH_SEED).integers(2**63, size=_BAND_WIDTH, dtype=np.uint64)
    pair_codes = []
    for start in range(0, _HASH_COUNT, _BAND_WIDTH):
        rows, partners = match_by_key(signatures[:, start : start + _BAND_WIDTH] @ multipliers, queries, candidates)
        pair_codes.append(rows * len(signatures) + partners)
    return np.divmod(np.unique(np.concatenate(pair_codes)), len(signatures))
