import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkrec.kernels.terms import term_vectors
from tests.local import KEY, Local
from tests.pipeline.test_signals import EACH, GENRES, USERS, picks, recall


@pytest.mark.parametrize(
    "cells",
    [
        ["Red enamel MUG", "mug, blue", "garden hose", "hose reel"],
        ["home|kitchen", "Kitchen ; gifts", "out doors", "out doors"],
        ["中国股市大跌", "美国股市上涨", "足球比赛结果", "篮球比赛直播"],
        ["красная кружка", "Кружка синяя", "садовый шланг", "шланг"],
        ["9.99", "10.5", "2.5e3", "2600"],
    ],
    ids=["words", "tags", "chinese", "russian", "prices"],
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


def test_items_with_no_events_are_listed_for_the_right_users_and_have_embeddings():
    random = np.random.default_rng(0)
    genres = random.integers(GENRES, size=USERS)
    own, items = picks(random, genres, 8), pd.DataFrame({"item_id": range(GENRES * EACH)})
    items = items.assign(kind="kind " + (items.item_id % GENRES).astype(str))
    is_new = own.item_id < 2 * GENRES
    builder, _ = Local({"lists.size": 13}, events=own[~is_new], items=items).fit()
    lists = pa.Table.from_batches(builder.recommendations()).to_pandas()
    new = lists[lists.item_id < 2 * GENRES]
    assert recall(lists, own[is_new][KEY]) > 0.3  # chance: 0.05
    assert (new.item_id % GENRES == genres[new.user_id]).mean() > 0.95
    assert set(new.reason) == {"similar_content"}
    assert (new.because_of % GENRES == new.item_id % GENRES).all()

    table = pa.Table.from_batches(builder.item_embeddings())
    vectors = np.stack(table["embedding"].to_numpy())
    nearest = (vectors[: 2 * GENRES] @ vectors[2 * GENRES :].T).argmax(axis=1)
    assert (nearest % GENRES == np.arange(2 * GENRES) % GENRES).all()
