import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkrec import InputError
from sparkrec.inputs.rating_values import count_strays, usual_range

STARS = {1: 50, 2: 100, 3: 250, 4: 350, 5: 250}


def tally(counts):
    return np.array(list(counts), float), np.array(list(counts.values()))


def test_null_markers_are_empty_cells_unless_a_setting_says_otherwise(load):
    lines = "user_id,item_id,weight\n\\N,a,1\nNULL,a,1\nu,(not set),1\nNA,a,NA\nu,b,\\N\n"
    cleaned = load(lines, "events", max_rejected_share=1)
    kept = {(row.user_id, row.item_id, row.weight) for row in cleaned.frame.collect()}
    assert kept == {("NA", "a", None), ("u", "b", None)}
    cleaned = load(lines, "events", max_rejected_share=1, null_values="\\N")
    assert cleaned.report["used"] == 4


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "\\N", "n/a", "NA"], [1, None, None, None]),
        (["1.5", "2", "3", "call us"], [1.5, 2, 3, None]),
        (["1,299", "9.5", "1,299.50", ".5"], [1299, 9.5, 1299.5, 0.5]),
        (["4,125", "3,5", "1.299", "1.299,50"], [4.125, 3.5, 1299, 1299.5]),
        (["1.299", "2"], [1.299, 2]),
        (["Yes", "no", "NULL"], [True, False, None]),
        (["38", "40", "S", "XL"], None),
        (["1", "2", "3", "007"], None),
        (["NA", "EU"], None),
    ],
)
def test_an_item_column_takes_the_type_of_nearly_all_its_cells(load, cells, values):
    lines = "".join(f"i{n};{cell}\n" for n, cell in enumerate(cells))
    cleaned = load("item_id;x\n" + lines, "items")
    assert [row.x for row in cleaned.frame.orderBy("item_id").collect()] == (values or cells)
    assert cleaned.report["options"][0]["odd_cells"] == ({"x": 1} if "call us" in cells else {})


@pytest.mark.parametrize(
    ("content", "ratings"),
    [
        ("user_id,item_id\n1,a\n2,a\n", [1, 1]),
        ("1,a\n2,a\n", [1, 1]),
        ("user_id,item_id,rating\n1,a,True\n2,a,FALSE\n", [1, 0]),
        ("user_id:token\titem_id:token\trating:float\n1\ta\t4\n", [4]),
        ("user_id;item_id;rating\n1;a;2,375\n2;a;1,5\n3;a;1.250\n", [2.375, 1.5, 1250]),
    ],
)
def test_ratings_need_not_be_stars(load, content, ratings):
    assert [row.rating for row in load(content).frame.orderBy("user_id").collect()] == ratings


def test_an_items_time_is_read_as_a_clicks_is(load):
    dated = load("ITEM_ID,CREATION_TIMESTAMP\na,1760000000\n", "items", beside="clicks")
    assert dated.frame.head().published_at.timestamp() == 1760000000
    with pytest.raises(InputError, match=r"items\.timestamp_format=spreadsheet"):
        load("item_id,published_at\na,46100.25\n", "items", beside="clicks")


@pytest.mark.parametrize(
    "counts",
    [
        dict.fromkeys(range(1, 8), 100),
        {0: 6000, **dict.fromkeys(range(1, 5), 20), **dict.fromkeys(range(5, 11), 500)},
        dict.fromkeys(range(-10, 11), 50),
        dict.fromkeys(range(0, 101, 20), 50),
        dict.fromkeys(range(-2, 3), 50),
        dict.fromkeys(range(-1, 4), 50),
        {-1: 300, 1: 700},
        {0: 700, 100: 300},
    ],
)
def test_the_usual_scales_pass_whole(counts):
    assert count_strays(*tally(counts), "", "x") == 0
    assert usual_range(*tally(counts)) == (min(counts), max(counts))


@given(st.sampled_from([-999, -1, 7, 10, 55, 99, 999]), st.integers(1, 5000))
def test_no_share_of_strays_stretches_the_scale_unnoticed(stray, count):
    ratings = tally(STARS | {stray: count})
    assert usual_range(*ratings) == (1, 5)
    if count <= 5:
        assert count_strays(*ratings, "", "x") == count
    else:
        with pytest.raises(InputError, match=r"ratings\.scale=\[1,5\]"):
            count_strays(*ratings, "", "x")


def test_several_codes_are_all_strays():
    assert usual_range(*tally(STARS | {-9: 25, -8: 25, 98: 25, 99: 25})) == (1, 5)
    assert usual_range(*tally({1: 99, 2: 99, 3: 99, 4: 99, 99: 12})) == (1, 4)


@pytest.mark.parametrize(
    ("values", "column"),
    [
        (np.random.default_rng(0).geometric(0.4, 3000), "weight"),
        (np.random.default_rng(0).lognormal(1, 1.5, 3000).round(1), "weight"),
        (np.arange(3000) + 1.77e9, "timestamp"),
    ],
)
def test_counts_and_times_are_pointed_to_events(values, column):
    with pytest.raises(InputError, match=f"--events.*{column}"):
        count_strays(*np.unique(values, return_counts=True), "", "x")


def test_a_position_out_of_the_usual_order_leaves_the_other_columns_alone(load):
    hours = "7,Chess,play,10.5,0\n8,Go,purchase,1.0,0\n"
    with pytest.raises(InputError, match="not plainly"):
        load(hours, "events")
    cleaned = load(hours, "events", columns={"weight": 4})
    assert sorted(row.weight for row in cleaned.frame.collect()) == [1, 10.5]
