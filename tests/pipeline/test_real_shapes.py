"""Inputs in the shapes that people have, through to the lists."""

from uuid import UUID

import pandas as pd
import pytest

from sparkrec import InputError, LightNGSR, Recommender
from sparkrec.cli.main import main
from sparkrec.inputs.frames import in_spark
from tests.support import KEY, manifest, table


def test_a_thumb_down_is_no_reason_and_its_kind_is_not_listed(spark, sample):
    thumbs = sample.train.assign(rating=sample.train.rating >= 4)
    genre = sample.genres.iloc[0]
    hated = sample.genres.index[sample.genres == genre][:8]
    hater = pd.DataFrame({"user_id": "hater", "item_id": hated, "rating": False})
    ratings = pd.concat([thumbs, hater])
    lists = table(LightNGSR().fit(ratings, items=sample.items).recommend())
    causes = lists.merge(ratings, left_on=["user_id", "because_of"], right_on=KEY)
    assert len(causes) > 100
    assert causes.rating.all()
    assert lists.merge(ratings).empty
    assert (lists.query("user_id == 'hater'").item_id.map(sample.genres) == genre).sum() <= 1


def test_what_was_read_and_not_rated_stays_off_the_lists_and_flags_are_conditions(spark, sample):
    ratings = sample.train.assign(rating=sample.train.rating.mask(sample.train.index % 3 == 0, 0))
    items = sample.items[["item_id"]].assign(on_sale=sample.items.index % 2, new=1, stock=5)
    settings = {"ratings.scale": [1, 5], "lists.where": "on_sale AND new = 1"}
    model = LightNGSR(settings).fit(ratings, items=items)
    later = model.update(sample.test)
    for lists in (table(model.recommend()), table(later.recommend())):
        assert lists.merge(ratings[KEY]).empty
        assert lists.merge(items).on_sale.all()
    assert model.history.facts("ratings")["rows"] == (ratings.rating > 0).sum()
    with pytest.raises(InputError, match=r"lists\.where cannot be used: stock\n[^[]"):
        model.update(settings={"lists.where": "stock"})


def test_pandas_frames_keep_their_ids_and_times(spark):
    first = 2**62 + 1
    events = pd.DataFrame(
        {
            "user_id": pd.Categorical(list("aabbc")),
            "item_id": pd.array([first, first + 1, first, first + 2, first], "UInt64"),
            "timestamp": pd.Timestamp("2026-03-25 13:30:00.000000001"),
        }
    )
    model = Recommender().fit(events.set_index("user_id"))
    assert model.history.as_of == int(events.timestamp[0].timestamp())
    listed = table(model.recommend(pd.DataFrame({"user_id": ["c"]})))
    assert set(listed.item_id) == {first + 1, first + 2}
    odd = events.assign(item_id=[1, "b", UUID(int=3), 2**64 - 1, None], month=pd.Period("2026-03"))
    texts = [row.item_id for row in in_spark("events", odd, spark).collect()]
    assert texts == ["1", "b", str(UUID(int=3)), str(2**64 - 1), None]


def test_inspect_shows_how_each_input_was_understood(spark, tmp_path, capsys):
    lines = [
        f"c{n % 9};p{n % 7};{'view' if n % 3 else 'buy'};{n % 28 + 1}.3.2026;x" for n in range(99)
    ]
    events, items = tmp_path / "log.csv", tmp_path / "items.csv"
    events.write_text("\n".join(["Customer;SKU;Action;Date;Till", *lines, "c1;;buy;;x"]))
    items.write_text("sku,price\np1,2\np2,3\nq,4\nr,ask\n")
    job = ["--events", str(events), "--items", str(items), "--output", str(tmp_path / "out")]
    assert main(["inspect", *job]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    shares = "2 of 4 items (50%)"
    for words in (
        "';'",
        "user_id Customer",
        "(unused) Till",
        "100 read",
        "empty item_id 1",
        shares,
    ):
        assert words in shown
    for words in ("2026-03-01 00:00 to 2026-03-28", "price (bigint)", "odd cell", "lead to: buy"):
        assert words in shown
    assert not (tmp_path / "out").exists()

    (tmp_path / "gone").write_text("c8\n")
    assert main(["train", *job, "--forget", str(tmp_path / "gone")]) == 0
    assert main(["inspect", "--model", job[-1], *job[:2]]) == 0
    assert "89 read" in capsys.readouterr().out
    assert manifest(tmp_path / "out")["inputs"]["items"]["overlap"]["item_id"]["share"] == 0.5
    assert shares in next(tmp_path.glob("out/runs/*/report.html")).read_text()
    events.write_text("customer,sku,action\nC1,p1,buy\n")
    assert main(["inspect", "--model", job[-1], *job[:2]]) == 2
    assert "'C1'" in capsys.readouterr().err
