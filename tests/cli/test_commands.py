"""The commands in processes of their own, as users run them."""

import sys

import pytest

from sparkrec.cli.main import main
from tests.support import ROOT
from tests.support import command as run


def test_spark_submit_runs_the_job_as_typed_and_quietly(sample, tmp_path):
    job = ROOT / "jobs/train_light_ngsr.py"
    done = run(
        "spark-submit",
        job,
        "--ratings",
        sample.folder / "ratings.csv",
        "--output",
        "out",
        folder=tmp_path,
    )
    assert done.returncode == 0, done.stdout
    assert "epoch 1" in done.stdout
    assert len(done.stderr.splitlines()) <= 5  # what the JVM says before our code runs
    assert not any(word in done.stdout for word in ("WARN", "INFO", "ivy", "Warning"))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/LATEST").exists()

    refused = run(
        "spark-submit", job, "--ratings", "nowhere.csv", "--output", "out", folder=tmp_path
    )
    assert (refused.returncode, refused.stdout) == (
        2,
        "error: --ratings nowhere.csv does not exist.\n",
    )


def test_the_demo_runs_from_a_built_wheel_outside_the_checkout(tmp_path):
    pip = sys.executable, "-m", "pip", "--quiet"
    assert run(*pip, "wheel", "--no-deps", ROOT, folder=tmp_path).returncode == 0
    assert (
        run(
            *pip, "install", "--no-deps", "--target=site", *tmp_path.glob("*.whl"), folder=tmp_path
        ).returncode
        == 0
    )
    installed = {"folder": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    assert (
        str(tmp_path) in run("python", "-c", "import sparkrec; print(sparkrec)", **installed).stdout
    )
    done = run(tmp_path / "site/bin/sparkrec", "demo", **installed)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Recommended to viewer-") == 2
    assert "Recommended to reader-0001" in done.stdout
    assert "buy again" in done.stdout


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "ratings.csv").write_text("mine")
    assert main(["demo", str(tmp_path)]) == 2
    assert (tmp_path / "ratings.csv").read_text() == "mine"


def test_doctor_tries_everything(spark, capsys):
    assert main(["doctor"]) == 0
    verdicts = {line.split()[1]: line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert verdicts.pop("GPUs") in ("ok", "absent")
    assert verdicts == dict.fromkeys(["Java", "Spark", "GraphFrames", "Horovod"], "ok")


@pytest.mark.parametrize(
    "command",
    [("make", "prerequisites"), ("sparkrec", "train", "light-ngsr", "--ratings=r", "--output=o")],
)
def test_missing_java_gets_one_line_saying_what_to_install(command):
    done = run(*command, folder=ROOT, JAVA_HOME="/nowhere")
    assert done.returncode == 2
    assert "openjdk-25" in done.stderr.splitlines()[0]


def test_a_driver_never_loads_torch(tmp_path):
    probe = "import sys, sparkrec.cli.job; sys.exit('torch' in sys.modules)"
    assert run("python", "-c", probe, folder=tmp_path).returncode == 0
