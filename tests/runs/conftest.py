import shutil

import pytest


@pytest.fixture(scope="package")
def first_night(spark, news, tmp_path_factory):
    from tests.runs.nights import train

    output = tmp_path_factory.mktemp("night") / "out"
    assert train(news.folder / "clicks.csv", output, "14th", "2026-03-14") == 0
    return output


@pytest.fixture
def output(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "it's [an] `out` ${x}")
