"""Which events tell the time. Times here are in hours."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from sparkrec.inputs.timeline import HOUR, Hours, describe_timeline

NOW = 500_200
STREAM = [(hour, user, 10) for hour in range(500_000, 500_100) for user in range(4)]
ENDS = 500_000, 500_099


def describe(events, absurd=48):
    """Of rows of (hour, user, number of events)."""
    hours = pd.DataFrame(events, columns=["hour", "user", "events"]).groupby("hour")
    counts, users = hours.events.sum(), hours.user.agg(["min", "max"]).to_numpy()
    found = Hours(counts.to_numpy(), np.array(counts.index) * HOUR, users)
    return describe_timeline(found, absurd * HOUR, NOW * HOUR)


def ends(events, **more):
    found = describe(events, **more)
    return found["oldest"] // HOUR, found["newest"] // HOUR


@given(st.lists(st.integers(0, 400_000) | st.integers(600_000, 10**7), max_size=5))
def test_a_few_absurd_dates_move_neither_end(hours):
    events = [*STREAM, *((hour, user, 1) for user, hour in enumerate(hours))]
    assert ends(events, absurd=720) == ENDS
    assert sum(describe(events)["by_day"].values()) == 4000


@given(st.lists(st.tuples(st.integers(500_103, 510_000), st.integers(1, 10**6)), max_size=30))
def test_one_user_does_not_move_the_end_however_many_their_events(robot):
    assert ends([*STREAM, *((hour, 9, events) for hour, events in robot)]) == ENDS


@given(first=st.integers(NOW + 25, 10**7), hours=st.integers(1, 500), events=st.integers(1, 30))
def test_no_burst_in_the_future_moves_the_end(first, hours, events):
    burst = [(first + hour, user, events) for hour in range(hours) for user in range(2)]
    assert ends([*STREAM, *burst]) == ENDS


@given(first=st.integers(0, 499_000), hours=st.integers(1, 100))
def test_no_burst_in_the_far_past_moves_the_start(first, hours):
    burst = [(first + hour, user, 4) for hour in range(hours) for user in range(3)]
    assert ends([*STREAM, *burst]) == ENDS


def test_a_few_clicks_a_day_later_are_the_newest_but_not_the_steady_stream():
    found = describe([*STREAM, (500_130, 1, 1), (500_130, 2, 1)])
    assert (found["steady_until"], found["newest"]) == (500_099 * HOUR, 500_130 * HOUR)
