import shutil

from sparkrec.runs.local import local_run
from tests.support import ROOT, command, manifest, read

SOURCE = """
import numpy as np

from sparkrec.ranking.scores import CommonScores
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import Reason, SourceConfig


class Rare(Source):
    NAME = "rare"

    @classmethod
    def config(cls, spec):
        return SourceConfig(Reason("hidden_gem", "a hidden gem"), 5, 100, decisive=True)

    @classmethod
    def learn(cls, data, spec):
        return State({"is_rare": (data.counts == 1).astype(np.float32)[:, None]})

    def scores(self, batch):
        values = self.tables["is_rare"][:, 0]
        return CommonScores(batch, values, np.argsort(-values))
"""


def test_one_new_file_brings_a_source_into_the_lists_the_reasons_and_the_report(tmp_path):
    shutil.copytree(ROOT / "sparkrec", tmp_path / "sparkrec")
    (tmp_path / "sparkrec/sources/rare.py").write_text(SOURCE)
    rows = [f"{user},{(user + step) % 20}" for user in range(1, 40) for step in range(3)]
    (tmp_path / "events.csv").write_text("\n".join(["user,item", "0,gem", *rows]))

    def sparkrec(*words):
        done = command(
            "python", "-m", "sparkrec", *words, folder=tmp_path, PYTHONPATH=str(tmp_path)
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    sparkrec("train", "--events=events.csv", "--output=out")
    firsts = read(tmp_path / "out", "recommendations").query("rank == 1 and user_id != '0'")
    assert firsts[["item_id", "reason"]].values.tolist() == [["gem", "hidden_gem"]] * 39
    assert manifest(tmp_path / "out")["lists"]["reasons"]["hidden_gem"] == 39
    assert "a hidden gem" in (local_run(tmp_path / "out") / "report.html").read_text()
    assert "a hidden gem" in sparkrec("show", "out", "--user=1")
    assert '"rare.score"' in (local_run(tmp_path / "out") / "model/model.json").read_text()
