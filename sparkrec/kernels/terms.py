"""A column of any kind as TF-IDF vectors, with no knowledge of its language or its meaning."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import column_counts
from sparkrec.kernels.text import tf_idf

STEPS = 12  # a number is like those within a twelfth of the column's order
_AS_NUMBERS = (  # prices: a currency's sign, a decimal comma, and separated thousands
    (r"^\s*\p{Sc}?\s*|\s*\p{Sc}?\s*$", ""),
    (r"^(\d+)[ .]?(\d{3})?,(\d\d)$", r"\1\2.\3"),
    (r"^(\d{1,3}),(\d{3}(\.\d\d)?)$", r"\1\2"),
)
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"


def term_vectors(cells: pa.Array) -> csr_array:
    """[cells, terms] at unit length. A term is a whole value of those that `|`, `;` or `,` part,
    a word, or a range of numbers. One that a single cell has, or most of them, is left out."""
    text, numbers = _read(cells)
    rows, terms = _split(text, r"\s*[|;,]\s*")
    more_rows, more = _words(text) if numbers is None else _ranges(numbers)
    coded = pc.dictionary_encode(pa.concat_arrays([terms, more]))
    places = np.append(rows, more_rows), np.asarray(coded.indices)
    found = csr_array((np.ones(len(places[0]), bool), places), (len(text), len(coded.dictionary)))
    counts, described = column_counts(found), np.count_nonzero(np.diff(found.indptr))
    shared = np.flatnonzero((counts > 1) & (2 * counts <= described + 1) & (counts < described))
    return tf_idf(found[:, shared], 1 + np.log(described / counts[shared]))


def holds_numbers(cells: pa.Array) -> bool:
    return _read(cells[:: len(cells) // 10_000 + 1])[1] is not None


def _read(cells: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
    """As plain text, and as numbers if most of them are."""
    plain = text = pc.utf8_lower(pc.utf8_normalize(cells.fill_null(""), "NFKC"))
    for pattern, replacement in _AS_NUMBERS:
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    is_number = pc.match_substring_regex(plain, r"^-?\d{1,18}(\.\d+)?(e[-+]?\d{1,2})?$")
    numbers = np.asarray(pc.if_else(is_number, plain, None).cast(pa.float64()))
    if 2 * np.isfinite(numbers).sum() > np.count_nonzero(pc.binary_length(text)):
        return pc.if_else(is_number, plain, text), numbers
    return text, None


def _split(text: pa.Array, pattern: str) -> tuple[np.ndarray, pa.Array]:
    pieces = pc.split_pattern_regex(pc.utf8_trim_whitespace(text), pattern)
    kept = pc.not_equal(flat := pc.list_flatten(pieces), "")
    return np.asarray(pc.list_parent_indices(pieces).filter(kept), np.int32), flat.filter(kept)


def _words(text: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """In a script with no spaces, any two characters in a row may be a word."""
    rows, words = _split(pc.replace_substring_regex(text, _UNSPACED, r" \1 "), r"[^\pL\pN\pM]+")
    single = np.asarray(pc.match_substring_regex(words, f"^{_UNSPACED}$"))
    firsts = np.flatnonzero(single[:-1] & single[1:] & (rows[:-1] == rows[1:]))
    pairs = pc.binary_join_element_wise(words.take(firsts), words.take(firsts + 1), "")
    return np.append(rows[~single], rows[firsts]), pa.concat_arrays([words.filter(~single), pairs])


def _ranges(numbers: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """Each lies in two ranges, which overlap by half."""
    rows = np.flatnonzero(np.isfinite(numbers)).astype(np.int32)
    step = np.searchsorted(np.sort(numbers[rows]), numbers[rows]) * STEPS // len(rows)
    names = pa.array([f"|{each}" for each in range(STEPS + 1)])  # no value holds a separator
    return np.tile(rows, 2), names.take(np.append(step, step + 1))
