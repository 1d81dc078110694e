"""Spark is imported only by the fixtures that need it, so kernel tests run without it."""

import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark():
    from sparkrec.runtime.session import job_session

    # A zone far from UTC, which no result may depend on.
    options = "--master local[2] --conf spark.sql.session.timeZone=Pacific/Auckland"
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"{options} pyspark-shell"
    with job_session("tests", "sparkrec.cli.daemon", small=True) as session:
        del os.environ["PYSPARK_SUBMIT_ARGS"]
        yield session


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    from tests.support import Sample

    return Sample(tmp_path_factory.mktemp("sample"))


@pytest.fixture(scope="session")
def news(tmp_path_factory):
    from tests.support import News

    return News(tmp_path_factory.mktemp("news"))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    from tests.support import Shop

    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def model(spark, sample):
    from sparkrec import LightNGSR

    ratings, trust, items = map(spark.createDataFrame, (sample.train, sample.trust, sample.items))
    return LightNGSR().fit(ratings, trust, items=items)


@pytest.fixture(scope="session")
def lists(model):
    from tests.support import table

    return table(model.recommend())
