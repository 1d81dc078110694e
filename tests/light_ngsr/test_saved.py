"""A run stored by an earlier release must go on opening, and giving the same results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sparkrec import InputError, LightNGSRModel
from tests.support import KEY, table

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", ["format_1_precomputed", "format_1_end_to_end"])
def test_a_stored_model_still_gives_its_lists_and_ratings(spark, name):
    stored = pd.read_parquet(FIXTURES / name / "recommendations")
    model = LightNGSRModel.load(spark, FIXTURES / name)
    listed = table(model.recommend(spark.createDataFrame(stored[["user_id"]])))
    both = stored.merge(listed, on=KEY)
    assert len(both) > 0.95 * len(stored)  # another CPU may round a near tie the other way
    np.testing.assert_allclose(both.predicted_rating_x, both.predicted_rating_y, atol=0.01)


def test_a_newer_format_is_refused(spark, tmp_path):
    shutil.copytree(FIXTURES / "format_1_precomputed/model", tmp_path / "model")
    index = tmp_path / "model/model.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="has format 99"):
        LightNGSRModel.load(spark, tmp_path)
