import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from sparkrec.data.holdout import Holdout
from sparkrec.data.snapshot import Snapshot
from sparkrec.data.votes import UserSample, VoteCounts, Votes
from sparkrec.sources.forecast import Forecast
from tests.local import Local

HOUR = 3600


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 3))), st.integers(0, 50))
def test_votes_between_two_moments_are_those_counted_one_by_one(votes, edge):
    ago, items = np.array(sorted(votes), int).reshape(-1, 2).T
    counts = VoteCounts(items, ago.astype("f4"), ago > 0, ago)
    found = counts.between(np.array([[2, -1]]), np.array([[0, edge, 99]]))
    own = ago[items == 2]
    assert found.tolist() == [[[(own < edge).sum(), (own >= edge).sum()], [0, 0]]]


def forecast_of(clicks):
    local = Local(clicks=clicks, holdout=Holdout("time", 2 * HOUR, (7200.0,)))
    data, spec = local.dataset(), local.draft
    votes = Votes.of(UserSample.draw(data.events, 1e9), repeats=False)
    now = Snapshot(spec.holdout, local.clock.end, data.counts, None, votes)
    return now, Forecast(spec, Forecast.count(data, spec, None).items, now)


def test_the_forecast_learns_that_the_hottest_story_is_about_to_end():
    """A story appears every hour, and is read more and more for four, and then never again."""
    random = np.random.default_rng(0)
    story = random.integers(200, size=100_000)
    seconds = HOUR * (story + 4 * random.random(len(story)) ** 0.5)
    clicks = pd.DataFrame({"user_id": range(len(story)), "item_id": story, "seconds": seconds})
    now, forecast = forecast_of(clicks[seconds < 150 * HOUR])
    later = clicks[clicks.seconds.between(150 * HOUR, 152 * HOUR)].item_id.value_counts()
    assert now.trend.argmax() == 146 not in later
    assert forecast.shares.argmax() == later.index[0] == 148
    assert forecast.shares[146] < 0.1


def test_the_forecast_is_of_what_regulars_will_choose():
    """Each hour's even story draws a crowd of strangers, and its odd one fewer, who come back."""
    random = np.random.default_rng(0)
    hour, is_regular = random.integers(100, size=30_000), random.random(30_000) < 0.3
    clicks = pd.DataFrame(
        {
            "user_id": np.where(is_regular, random.integers(1000, size=len(hour)), -1),
            "item_id": 2 * hour + is_regular,
            "seconds": HOUR * (hour + 6 * random.random(len(hour))),
        }
    ).query(f"seconds < {100 * HOUR}")
    clicks["user_id"] = clicks.user_id.where(clicks.user_id >= 0, 1000 + clicks.index)
    _, forecast = forecast_of(clicks)
    assert forecast.shares[1::2].sum() > 0.8


def test_the_ranker_is_validated_on_cuts_after_all_that_it_learned_from():
    holdout = Holdout.by_time(6 * HOUR, 14 * 24 * HOUR, 10**6, repeats=False)
    newest, first = holdout.validation_cuts
    assert 0 < newest < first < len(holdout.cuts) / 2
    assert holdout.cuts[first] - holdout.horizon >= holdout.cuts[newest - 1]
    assert Holdout("time", 10, (10.0, 15.0)).validation_cuts == (0, 0)
