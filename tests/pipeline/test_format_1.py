"""A run stored by an earlier release must go on opening."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sparkrec import InputError, LightNGSRModel, Recommender
from tests.support import KEY, table

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", ["format_1_precomputed", "format_1_end_to_end", "format_1_dlrasn"])
def test_a_model_of_format_1_keeps_its_weights_and_gets_a_new_ranker(spark, name, tmp_path):
    stored = pd.read_parquet(FIXTURES / name / "recommendations")
    model, users = (
        Recommender.load(spark, FIXTURES / name),
        spark.createDataFrame(stored[["user_id"]]),
    )
    listed = table(model.recommend(users))
    assert len(listed) == len(stored)
    assert len(stored.merge(listed, on=KEY)) > 0.6 * len(stored)  # chance: under 0.1
    if "predicted_rating" in stored:
        both = stored.merge(table(model.predict(spark.createDataFrame(stored[KEY]))), on=KEY)
        np.testing.assert_allclose(both.predicted_rating_x, both.predicted_rating_y, atol=0.01)
    else:
        saved = pd.read_parquet(FIXTURES / name / "model/vectors").set_index("item_id").vector
        vectors = table(model.item_embeddings()).set_index("item_id").embedding
        assert saved["story-100"].startswith(vectors["story-100"].tobytes())

    model.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 3
    assert_frame_equal(table(Recommender.load(spark, tmp_path).recommend(users)), listed)


def test_a_newer_format_is_refused(spark, tmp_path):
    shutil.copytree(FIXTURES / "format_1_precomputed/model", tmp_path / "model")
    index = tmp_path / "model/model.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="has format 99"):
        LightNGSRModel.load(spark, tmp_path)
