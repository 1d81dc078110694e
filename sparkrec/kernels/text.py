"""Titles as vectors of character n-grams, which need no knowledge of the language."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sparkrec.kernels.ids import scramble
from sparkrec.kernels.sparse import column_counts, scaled

LENGTHS = (2, 4)  # a Chinese word is about two characters long, and a European stem about four
BUCKETS = 1 << 18
LONGEST = 120  # characters


def title_vectors(titles: pa.Array) -> csr_array:
    """[titles, BUCKETS]: TF-IDF at unit length. A null has an empty row."""
    plain = pc.utf8_lower(pc.utf8_normalize(titles.cast(pa.string()).fill_null(""), "NFKC"))
    plain = pc.replace_substring_regex(plain, r"[^\pL\pN\pM]+", " ")
    texts = pc.utf8_slice_codeunits(plain, 0, LONGEST).to_pylist()
    codes = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4").astype(np.uint64)
    owner = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, texts)))
    grams, rows, columns = codes, [], []
    for length in range(2, max(LENGTHS) + 1):
        grams = scramble(grams[:-1], length) ^ codes[length - 1 :]
        if length in LENGTHS:
            whole = np.flatnonzero(owner[length - 1 :] == owner[: len(grams)])
            rows.append(owner[whole])
            columns.append((grams[whole] % BUCKETS).astype(np.int32))
    places = np.concatenate(rows), np.concatenate(columns)
    found = csr_array((np.ones(len(places[0]), bool), places), shape=(len(texts), BUCKETS))
    rarity = np.log((np.count_nonzero(np.diff(found.indptr)) + 1) / (column_counts(found) + 0.5))
    return tf_idf(found, rarity)


def tf_idf(found: csr_array, rarity: np.ndarray) -> csr_array:
    """Each row's terms, weighted by their rarity, at unit length."""
    return scaled(found, 1 / np.sqrt(found @ rarity**2 + 1e-9), rarity)
