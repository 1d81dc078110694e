from itertools import count

import pandas as pd
import pytest

from sparkrec import InputError
from sparkrec.inputs.frames import all_in_spark
from sparkrec.pipeline.history import History
from sparkrec.pipeline.settings import Settings
from sparkrec.runtime.stages import Stages
from sparkrec.runtime.storage import SparkPlace


def pairs(user="u{}", item="{}", numbers=range(60)):
    return pd.DataFrame(
        [(user.format(n), item.format(n)) for n in numbers], columns=["user", "item"]
    )


@pytest.fixture(params=["in memory", "in files", "in tasks"])
def clean(spark, request, tmp_path, monkeypatch):
    if request.param == "in tasks":
        monkeypatch.setattr("sparkrec.inputs.overlap.ROWS_ON_THE_DRIVER", 0)
    folders = (SparkPlace(spark, f"{tmp_path}/run {number}") for number in count())

    def clean(earlier=None, changes=None, **inputs):
        settings = Settings().updated(changes or {})
        stages = Stages(next(folders) if request.param == "in files" else None)
        return History.clean(all_in_spark(inputs, spark), settings, stages, earlier)

    return clean


def test_the_share_of_ids_that_meet_is_reported(clean):
    trust = pd.DataFrame({"truster_id": ["u1", "u2"], "trustee_id": ["u3", "stranger"]})
    tables = clean(events=pairs(), items=pairs(numbers=range(30, 150)), trust=trust).tables
    assert tables["items"].report["overlap"] == {
        "item_id": {"ids": 120, "known": 30, "share": 0.25}
    }
    assert tables["trust"].report["overlap"]["user_id"]["share"] == 0.75


@pytest.mark.parametrize(
    ("name", "side", "message"),
    [
        ("exclude", pairs(item="{}.0", numbers=[12]), "'12.0', where .* has '12'"),
        ("items", pairs(item="{:05}", numbers=range(7, 60)), "'00007', where .* has '7'"),
        ("exclude", pd.concat([pairs(), pairs(item="{}.0", numbers=[9])]), "'9.0', where"),
        ("exclude", pairs(item="2e+01", numbers=[9]), "'2e.01', where .* has '20'"),
        ("exclude", pairs(item="1.2E1", numbers=[9]), "'1.2E1', where .* has '12'"),
        ("users", pairs(user="U{}", numbers=[3]), "'U3', where .* has 'u3'"),
        ("forget", pairs(user="U{}", numbers=[3]), "'U3', where .* has 'u3'"),
        ("items", pairs(item="sku-{}"), "0 of the 60 item_ids .* 'sku-0', and the other '0'"),
        ("ratings", pairs("v{}", "film-{}"), "0 of the 60 user_ids"),
        ("events", pd.concat([pairs(), pairs(item="{}.0", numbers=[5])]), "both as '5' and"),
    ],
)
def test_ids_that_do_not_meet_are_refused_with_one_from_each_side(clean, name, side, message):
    with pytest.raises(InputError, match=message):
        clean(**{"events": pairs(), name: side})


def test_a_delivery_may_bring_new_ids_but_no_other_spelling(clean):
    saved = clean(events=pairs())
    few = clean(saved, events=pairs("new{}", "new{}", range(25))).tables["events"]
    assert few.report["overlap"]["user_id"] == {"ids": 25, "known": 0, "share": 0}
    for delivery in (pairs(item="{}.0", numbers=[1, 2]), pairs(user="hash{}")):
        with pytest.raises(InputError, match=r"saved history(?s:.*)events\.check_ids=false"):
            clean(saved, events=delivery)
    assert clean(saved, {"events.check_ids": False}, events=delivery).facts("events")["rows"] == 120
    rated = clean(ratings=pairs().assign(rating=[1, 3, 5] * 20))
    with pytest.raises(InputError, match="though the saved ratings have one"):
        clean(rated, ratings=pairs())
    with pytest.raises(InputError, match="such as 80, and the model's scale is 1 to 5"):
        clean(rated, ratings=pairs()[:9].assign(rating=80))


def test_ids_of_other_types_are_compared_too(clean):
    typed = pd.DataFrame({"user": [b"\xff\x01", b"\xfe"], "item": [1.0, 2.5]})
    overlap = clean(events=typed, exclude=typed).tables["exclude"].report["overlap"]
    assert [each["share"] for each in overlap.values()] == [1, 1]


def test_ids_that_differ_by_case_within_the_events_are_different_ids(clean):
    events = pd.concat([pairs(), pairs(user="U{}", numbers=range(30))])
    kept = clean(
        events=events, forget=pairs(numbers=[3]), users=pairs(user="U{}", numbers=range(31))
    )
    assert kept.facts("events")["rows"] == 89
