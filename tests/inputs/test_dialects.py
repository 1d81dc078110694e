import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkrec import InputError
from sparkrec.inputs.records import Grammar
from tests.inputs.dialects import ODDITIES, REFUSALS, save


@pytest.mark.parametrize("seed", range(3 * len(ODDITIES)))
def test_a_table_in_any_dialect_is_read_back_equal_or_refused_with_the_cause(load, seed):
    saved = save(seed)
    content, name = saved.content, "items.txt"
    if seed % 2:  # which Spark scans and cuts up, as it does remote files
        content, name = gzip.compress(content), "items.txt.gz"
    if saved.oddity in REFUSALS:
        with pytest.raises(InputError, match=REFUSALS[saved.oddity]) as refusal:
            load(content, "items", name, encoding=saved.encoding)
        assert f"line {saved.line:,}" in str(refusal.value)
        return
    cleaned = load(content, "items", name, encoding=saved.encoding)
    assert sorted((row[0], *row[-2:]) for row in cleaned.frame.collect()) == sorted(saved.rows)
    assert cleaned.report["read"] == len(saved.rows)


@given(
    st.lists(st.tuples(*[st.text('a,;"\n é').map(str.strip)] * 3), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_split_into_the_same_cells(rows, separator, quoting):
    text, grammar = io.StringIO(), Grammar(separator)
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    records = grammar.records(text.getvalue().split("\n")[:-1], width=3)
    assert [tuple(grammar.cells(record)) for _, record, _ in records] == rows
    assert grammar.are_plain(text.getvalue()) == ("\n" not in "".join(map("".join, rows)))


@given(
    st.lists(st.sampled_from(["a", '"a"', '""', '"', ",", ",", " ", "::", "\t"])).map("".join),
    st.sampled_from([",", "::", "\t", " "]),
)
def test_a_bare_line_has_the_same_cells_without_its_quotes(line, separator):
    grammar = Grammar(separator)
    if grammar.are_bare(line):
        assert grammar.are_plain(line)
        assert grammar.cells(line) == grammar.cells(line.replace('"', ""))


def test_a_last_cell_may_end_in_part_of_the_separator():
    assert Grammar("::").cells('2::The "Up" saga:') == ["2", 'The "Up" saga:']


def test_quotes_that_never_close_are_looked_through_once(monkeypatch):
    looks, ended = [], Grammar._ended
    monkeypatch.setattr(Grammar, "_ended", lambda *given: looks.append(1) or ended(*given))
    records = list(Grammar(",").records(['u","i","3'] * 500, width=3))
    assert len(records) == 500
    assert len(looks) < 20 * 500
