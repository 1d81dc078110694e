import numpy as np
import pytest

from sparkrec.data.adjacency import weigh_trust

EDGES = [(0, 1, 3.0), (0, 2, 1.0), (1, 2, 1.0), (2, 0, 1.0), (3, 2, 8.0)]


def weighed(spark, by):
    trust = spark.createDataFrame(EDGES, ["truster_id", "trustee_id", "weight"])
    rows = weigh_trust(trust, by).orderBy("truster_id", "trustee_id").collect()
    return [row.weight for row in rows]


def test_the_inputs_weights_share_out_each_trusters_attention(spark):
    half = 0.5**0.5
    assert weighed(spark, "equal") == pytest.approx([half, half, 1, half, 1])
    assert weighed(spark, "weight") == pytest.approx([1.5 * half, 0.5 * half, 1, half, 1], abs=1e-4)


def test_pagerank_favours_the_trustee_whom_others_trust(spark):
    follows = np.array([[0, 0.5, 0.5, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 1, 0]])
    ranks = np.ones(4)
    for _ in range(10):
        ranks = 0.15 + 0.85 * ranks @ follows
    shares = ranks[1:3] / ranks[1:3].mean()
    assert weighed(spark, "pagerank")[:2] == pytest.approx(shares * 0.5**0.5, abs=1e-3)
