import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkrec.data.catalogue import Descriptions
from sparkrec.kernels.ids import Ids
from sparkrec.kernels.terms import term_vectors
from tests.local import KEY, Local, rows_of
from tests.pipeline.test_signals import EACH, GENRES, USERS, picks, recall


@pytest.mark.parametrize(
    "cells",
    [
        ["Red enamel MUG", "mug, blue", "garden hose", "hose reel"],
        ["home|kitchen", "Kitchen ; gifts", "out doors", "out doors"],
        ["中国股市大跌", "美国股市上涨", "足球比赛结果", "篮球比赛直播"],
        ["красная кружка", "Кружка синяя", "садовый шланг", "шланг"],
        ["9.99", "10.5", "2.5e3", "2600"],
        ["9,99 €", "$10.50", "2.500,00", "£2,600.00"],
    ],
    ids=["words", "tags", "chinese", "russian", "prices", "written prices"],
)
def test_the_first_two_cells_are_alike_and_so_are_the_last_two(cells):
    others = [str(100 + n) for n in range(20)] * cells[0][0].isdigit()
    terms = term_vectors(pa.array([*cells, None, "", *others]))
    cosines = (terms @ terms.T).toarray()
    assert min(cosines[0, 1], cosines[2, 3]) > 0.4
    assert not cosines[:2, 2:6].any()


@pytest.mark.parametrize("cells", [[], [None], ["same"] * 3, ["a", "b"], ["1", "1"]])
def test_a_column_that_tells_nothing_has_no_terms(cells):
    assert term_vectors(pa.array(cells, pa.string())).nnz == 0


def test_a_value_that_most_items_have_makes_none_of_them_alike():
    assert term_vectors(pa.array(["true"] * 9 + ["false"])).nnz == 0


@pytest.mark.parametrize("titles", [False, True], ids=["four categories", "one large new range"])
def test_new_items_are_linked_with_items_that_have_users(titles):
    random = np.random.default_rng(0)
    is_new = random.random(4000) < 0.05
    cells = [
        [f"c{n % 4}", f"new{n % 2} range" * int(new and titles)] for n, new in enumerate(is_new)
    ]
    table = pa.table({"item_id": np.arange(4000), "content": cells})
    described = Descriptions.of(table, ["category", "title"], Ids.of([table["item_id"]]))
    is_new = np.append(is_new, False)
    links = described.neighbours(~is_new, random.integers(2**63, size=4001, dtype=np.uint64))
    assert links[is_new][:, ~is_new].sum(axis=1).all()
    assert (links[~is_new][:, is_new].sum(axis=0) > 0).mean() > 0.7


def test_items_with_no_events_are_listed_for_the_right_users_and_have_embeddings():
    random = np.random.default_rng(0)
    genres = random.integers(GENRES, size=USERS)
    own, items = picks(random, genres, 8), pd.DataFrame({"item_id": range(GENRES * EACH)})
    items = items.assign(kind="kind " + (items.item_id % GENRES).astype(str))
    is_new = own.item_id < 2 * GENRES
    builder, _ = Local({"lists.size": 13}, events=own[~is_new], items=items).fit()
    lists = rows_of(builder.lists().recommendations())
    new = lists[lists.item_id < 2 * GENRES]
    assert recall(lists, own[is_new][KEY]) > 0.3  # chance: 0.05
    assert (new.item_id % GENRES == genres[new.user_id]).mean() > 0.95
    assert set(new.reason) == {"similar_content"}
    assert (new.because_of % GENRES == new.item_id % GENRES).all()

    table = pa.Table.from_batches(builder.item_embeddings())
    vectors = np.stack(table["embedding"].to_numpy())
    nearest = (vectors[: 2 * GENRES] @ vectors[2 * GENRES :].T).argmax(axis=1)
    assert (nearest % GENRES == np.arange(2 * GENRES) % GENRES).all()
