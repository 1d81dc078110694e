import pytest
from pyspark.sql.types import StringType

from sparkrec.inputs.cleaning import clean
from sparkrec.inputs.kinds import kinds_for
from sparkrec.inputs.parsing import id_types
from sparkrec.inputs.reading import read_input
from sparkrec.pipeline.settings import Settings


@pytest.fixture
def load(spark, tmp_path):
    """Reads and cleans one input. A dict of contents is a folder."""

    def load(content, kind="ratings", name="my input.txt", types=None, beside="ratings", **changes):
        files = content.items() if isinstance(content, dict) else [("", content)]
        for part, data in files if content is not None else ():
            (tmp_path / name / part).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / part).write_bytes(data if isinstance(data, bytes) else data.encode())
        settings = Settings().updated({kind: changes}).of_input(kind)
        found = read_input(spark, kinds_for([beside])[kind], str(tmp_path / name), settings)
        types = types or dict.fromkeys(["user_id", "item_id"], StringType())
        types = id_types(found.frame) if kind == "ratings" else types
        return clean(found.kind, [found], types, settings, lambda frame: frame.localCheckpoint())

    return load
