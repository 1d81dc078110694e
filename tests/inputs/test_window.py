import pandas as pd
import pytest

from sparkrec import InputError
from sparkrec.inputs.kinds import RATINGS
from sparkrec.inputs.reading import read_input
from sparkrec.inputs.selection import Selection
from sparkrec.inputs.window import Window
from sparkrec.pipeline.history import History
from sparkrec.pipeline.settings import Settings
from sparkrec.runtime.stages import Stages

WINDOW = Window.of("2026-03-10", "2026-03-12T01:00+01:00")


def items_in(spark, path, window=WINDOW):
    found = read_input(spark, RATINGS, str(path), Settings().ratings, window)
    history = History.clean({"ratings": [found]}, Settings(), Stages(), selection=Selection(window))
    return sorted(row.item_id for row in history.frame("ratings").collect())


def write(folder, name, rows):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    frame = pd.DataFrame(
        rows, columns=["user_id", "item_id", "rating", "timestamp"][: len(rows[0])]
    )
    (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(folder / name, index=False)


@pytest.mark.parametrize("file", ["r.csv", "r.parquet"])
def test_the_window_is_half_open_and_far_partitions_are_never_opened(spark, tmp_path, file):
    rows = {
        "2026-03-09": [("u", "a", 1, "2026-03-09 23:59:59"), ("u", "b", 1, "2026-03-10 00:00:00")],
        "2026-03-12": [("u", "c", 1, "2026-03-11 23:59:59"), ("u", "d", 1, "2026-03-12 00:00:00")],
        "2026-03-14": [("u", "e", 1, "2026-03-14 00:00:00")],
    }
    for day, each in rows.items():
        write(tmp_path, f"dt={day}/{file}", each)
    (tmp_path / f"dt=2026-03-14/{file}").write_bytes(b"\0 damaged")
    assert items_in(spark, tmp_path) == ["b", "c"]


def test_rows_with_no_times_go_by_their_partition(spark, tmp_path):
    for day in (9, 10, 11, 12):
        write(tmp_path, f"year=2026/month=3/day={day}/r.csv", [("u", f"i{day}", 1)])
    assert items_in(spark, tmp_path) == ["i10", "i11"]
    with pytest.raises(InputError, match="has no partition since 2027"):
        items_in(spark, tmp_path, Window.of("2027-01-01"))


def test_since_is_refused_where_nothing_has_a_time(spark, tmp_path):
    write(tmp_path, "r.csv", [("u", "a", 1)])
    with pytest.raises(InputError, match="--since needs times"):
        items_in(spark, tmp_path)


@pytest.mark.parametrize("ends", [("03/04/2026", None), ("2026-03-02", "2026-03-01")])
def test_a_doubtful_window_is_refused(ends):
    with pytest.raises(InputError, match="--since"):
        Window.of(*ends)
