import tomllib
from pathlib import Path

import pytest

from sparkrec import InputError
from sparkrec.pipeline.settings import Settings
from sparkrec.runtime.settings import read_changes

CONF = Path(__file__).parents[2] / "conf"


def test_set_beats_the_file_which_beats_the_defaults(tmp_path):
    (tmp_path / "job.toml").write_text("seed = 4\n[lists]\nsize = 5\norder = 'model'")
    assignments = [
        "lists.size=7",
        "lists.where=a = 'b=c'",
        "ratings.scale=[1, 5]",
        "ratings.header=false",
    ]
    settings = Settings().updated(read_changes(str(tmp_path / "job.toml"), assignments))
    assert (settings.seed, settings.lists.size, settings.lists.order) == (4, 7, "model")
    assert (settings.lists.where, settings.ratings.scale, settings.ratings.header) == (
        "a = 'b=c'",
        (1, 5),
        False,
    )
    assert settings.training.workers == 1


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("list.size=3", r"no setting list\.size\. Did you mean lists\.size\?"),
        ("training.wokers=2", r"Did you mean training\.workers\?"),
        ("lists.size=0", "greater than or equal to 1"),
        ("lists.size=many", "valid integer"),
        ("light_ngsr.mode=fast", "'precomputed' or 'end_to_end'"),
        ("ratings.scale=[5, 1]", "lowest rating and then the highest"),
        ("lists.size", "takes key=value"),
    ],
)
def test_a_bad_setting_is_explained(assignment, message):
    with pytest.raises(InputError, match=message):
        Settings().updated(read_changes(None, [assignment]))


@pytest.mark.parametrize("name", ["events", "light_ngsr", "dlrasn"])
def test_the_commented_defaults_are_the_defaults(name):
    assert Settings().updated(tomllib.loads((CONF / f"{name}.toml").read_text())) == Settings()


@pytest.mark.parametrize("given", ["Buy, cart", '["cart", "BUY"]'])
def test_types_of_event_are_named_in_any_case_with_commas_or_as_a_list(given):
    assert Settings().updated(read_changes(None, [f"events.target={given}"])).events.target == (
        "buy",
        "cart",
    )


def test_the_horizon_answers_to_its_name_in_the_clickstream_job():
    assert Settings().updated({"dlrasn": {"horizon": "6h"}}).horizon == "6h"
