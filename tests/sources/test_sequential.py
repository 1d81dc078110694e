import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkrec.data.holdout import Holdout
from sparkrec.data.interactions import SESSION_EVENTS_PER_USER
from sparkrec.data.snapshot import Snapshot
from sparkrec.data.votes import UserSample, Votes
from sparkrec.kernels.text import title_vectors
from sparkrec.sources.transitions import Transitions
from tests.local import local_clicks

CLICKS = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 6), st.integers(0, 99)),
    min_size=1,
    max_size=40,
    unique_by=lambda click: click[2],
)


def transitions(data):
    return {n: t.toarray() for n, t in Transitions.count(data, None, None).items.items()}


def snapshot(data, horizon, ago=0):
    votes = Votes.of(UserSample.draw(data.events, 1e15), repeats=False)
    return Snapshot(Holdout("time", horizon), 0, data.counts, None, votes, ago)


def test_transitions_worked_out_by_hand():
    found = transitions(local_clicks([(1, 0, 0), (1, 1, 1), (1, 2, 2), (2, 0, 3), (2, 1, 4)]))
    degrees = np.array([[2], [1], [0]]) + 5
    nearby = [[0, 2, 1 / 2], [1, 0, 1], [1 / 4, 1 / 2, 0]]
    np.testing.assert_allclose(found["nearby"][:3, :3] * degrees, nearby, rtol=1e-6)
    direct = [[0, 2, 0], [0, 0, 1], [0, 0, 0]]
    np.testing.assert_allclose(found["direct"][:3, :3] * degrees, direct, rtol=1e-6)


@given(CLICKS)
def test_the_number_of_blocks_changes_no_transition(clicks):
    one, three = (transitions(local_clicks(clicks, blocks))["nearby"] for blocks in (1, 3))
    np.testing.assert_allclose(one, three, rtol=1e-5)


def test_a_robot_with_a_million_clicks_counts_as_one_reader():
    times = np.arange(1_000_000)
    robot = np.column_stack([0 * times, times % 2, times])
    data = local_clicks(np.vstack([robot, [[user, 2, 999_999] for user in (1, 2, 3)]]))
    assert len(data.events.collect()[0].sessions[0]) == SESSION_EVENTS_PER_USER + 3
    np.testing.assert_allclose(snapshot(data, 1e12).per_item(), [1, 1, 3, 0])
    assert transitions(data)["nearby"].max() <= 2 / 5


@given(CLICKS, st.integers(1, 60))
def test_a_snapshot_knows_nothing_of_what_followed_it(clicks, ago):
    then, end = snapshot(local_clicks(clicks), 10, ago), max(time for *_, time in clicks) + 1
    firsts = {(user, item): time for user, item, time in sorted(clicks, key=lambda c: -c[2])}
    histories = then.histories(np.arange(len(then.sample)), 99)
    assert histories.lengths.sum() == sum(end - time >= ago for *_, time in clicks)
    assert len(then.recent) == sum(ago <= end - time < ago + 60 for time in firsts.values())


@pytest.mark.parametrize(
    "titles",
    [
        ["Central bank raises rates", "BANKS RAISE THEIR RATE", "Storm floods the coast"],
        ["央行上调存款利率", "存款利率再度上调", "台风登陆福建沿海"],
    ],
)
def test_titles_on_one_subject_are_close_in_any_language(titles):
    vectors = title_vectors(pa.array([*titles, None, "x"]))
    cosines = (vectors @ vectors.T).toarray()[0]
    assert cosines[0] == pytest.approx(1, abs=1e-5)
    assert cosines[1] > 3 * cosines[2] + 0.1
    assert not cosines[3:].any()
