"""Real jobs, in processes of their own, killed without warning or kept waiting."""

import subprocess
from contextlib import suppress
from functools import partial
from ipaddress import ip_address

import psutil
from pandas.testing import assert_frame_equal

from sparkrec.cli.main import main
from sparkrec.runs.local import local_run
from tests.support import ROOT, command, environment, manifest, read

TABLES = ("recommendations", "similar_items", "user_embeddings", "item_embeddings")
SECRET = "hunter2-hunter2"


def watch(words, folder, kill_at=None):
    """The job's output, and the addresses that it listened on."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    lines, addresses = [], set()
    with psutil.Popen(words, cwd=folder, env=environment(), **options) as job:
        for line in job.stdout:
            lines.append(line)
            for process in (family := [job, *job.children(recursive=True)]):
                with suppress(psutil.Error):
                    sockets = process.net_connections()
                    addresses |= {each.laddr.ip for each in sockets if not each.raddr}
            if kill_at and kill_at in line:
                for process in family:
                    with suppress(psutil.Error):
                        process.kill()
                break
    assert (job.returncode == 0) == (kill_at is None), "".join(lines)
    return "".join(lines), addresses


def test_a_job_killed_at_each_stage_resumes_to_the_same_tables(spark, news, tmp_path):
    output, whole = tmp_path / "out", tmp_path / "whole"
    options = [f"--clicks={news.folder}/clicks.csv", "--set=training.workers=2"]
    for folder, more in ((whole, []), (output, ["--until=2026-03-15"])):
        assert main(["train", "dlrasn", *options, f"--output={folder}", *more]) == 0
    yesterday = read(output, "recommendations")

    secret = f"spark.hadoop.fs.s3a.secret.key={SECRET}"
    words = ["spark-submit", "--master=local[2]", "--conf", secret, ROOT / "jobs/train_dlrasn.py"]
    words += [*options, f"--output={output}", "--run-id=a:b+c", "--table=shop.news"]
    addresses = set()
    for stage in ("prepare ...", "train vectors, epoch", "check ..."):
        addresses |= watch(words, tmp_path, kill_at=stage)[1]
        assert_frame_equal(read(output, "recommendations"), yesterday)
    printed, _ = watch(words, tmp_path)

    assert printed.count("reusing the stored result") == 3
    for name in TABLES:
        assert_frame_equal(read(output, name), read(whole, name), check_exact=True)
    assert not list(output.glob("runs/*/_scratch"))
    assert addresses
    assert all(ip_address(each.removeprefix("::ffff:")).is_loopback for each in addresses)
    written = (file.read_text() for file in local_run(output).glob("*.*"))
    assert SECRET not in "".join([printed, *written])

    query = "SELECT count(*), max(run_id) FROM shop.news_recommendations"
    found = command("spark-sql", "--master=local[1]", "-e", query, folder=tmp_path).stdout.split()
    assert found[-2:] == [str(manifest(output)["rows"]["recommendations"]), local_run(output).name]


def test_a_job_waits_for_the_process_that_has_the_folders_metastore(output, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    start = partial(subprocess.Popen, cwd=tmp_path, env=environment(), **pipes)
    refresh = ["sparkrec", "recommend", f"--model={output}", f"--output={output}"]
    with start(["spark-sql", "--master=local[1]"]) as shell:
        print("SHOW DATABASES;", file=shell.stdin, flush=True)
        assert "default\n" in shell.stdout
        with start([*refresh, "--table=shop.news"]) as job:
            assert any(line.startswith("Waiting for another process") for line in job.stdout)
            shell.communicate()
            assert "Published" in job.stdout.read()
