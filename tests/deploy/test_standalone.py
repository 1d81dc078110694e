"""Both jobs on a real standalone cluster, from outside the checkout, losing an executor each."""

import socket
import subprocess
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT, command, environment, manifest, read


class Cluster:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.folder = folder
        self.variables = {"CLUSTER_FOLDER": str(folder), "CLUSTER_PORT": str(port)}

    def control(self, verb):
        script = ROOT / "deploy/standalone.sh"
        done = command(script, verb, folder=self.folder, WORKER_CORES="1", **self.variables)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def processes(self):
        daemons = [psutil.Process(int(file.read_text())) for file in self.folder.glob("*.pid")]
        children = (child for each in daemons for child in each.children())
        # spark-class can leave a finished shell behind, which has no sockets to look at.
        return [*daemons, *(child for child in children if child.status() != "zombie")]

    def submit(self, job, options, kill_at=None):
        words = ["spark-submit", f"--master={self.url}", ROOT / f"jobs/{job}.py", *options]
        words += ["--output=out", "--run-id=night", "--set=training.workers=2"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        printed = ""
        with subprocess.Popen(words, cwd=Path.cwd(), env=environment(), **pipes) as driver:
            for line in driver.stdout:
                printed += line
                if kill_at and kill_at in line:
                    kill_at = self.kill_an_executor()
        assert kill_at is None, printed
        return driver.returncode, printed

    def kill_an_executor(self):
        sockets = [each for process in self.processes() for each in process.net_connections()]
        addresses = {each.laddr.ip.removeprefix("::ffff:") for each in sockets}
        assert all(ip_address(address).is_loopback for address in addresses)
        executor = next(p for p in self.processes() if "ExecutorBackend" in " ".join(p.cmdline()))
        for process in [*executor.children(recursive=True), executor]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    cluster.url = cluster.control("start")
    daemons = cluster.processes()
    yield cluster
    cluster.control("stop")
    assert not any(each.is_running() and each.status() != "zombie" for each in daemons)


def survive(cluster, job, options, kill_at):
    """The job either recovers, or publishes nothing and then resumes."""
    code, printed = cluster.submit(job, options, kill_at)
    if code:
        assert code == 1, printed
        assert not Path("out/LATEST").exists()
        code, printed = cluster.submit(job, options)
    assert code == 0, printed
    return read(Path("out"), "recommendations"), manifest(Path("out"))["metrics"]


def test_ratings_survive_losing_an_executor_in_propagation(cluster, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = [f"--{name}={sample.folder}/{name}.csv" for name in ("ratings", "trust")]
    options.append("--set=graph.blocks=2")
    lists, metrics = survive(cluster, "train_light_ngsr", options, "prepare ...")
    assert len(lists) == 10 * len(sample.pets)
    assert sample.share_in_pet_genre(lists) > 0.95
    first, second = metrics["ratings"]["weight_digest_by_worker"]
    assert first == second


def test_clicks_survive_losing_an_executor_in_training(cluster, news, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = [f"--clicks={news.folder}/clicks.csv"]
    lists, metrics = survive(cluster, "train_dlrasn", options, "train vectors, epoch 1:")
    assert len(lists) == 10 * len(news.pets)
    assert news.share_in_pet_desk(lists[lists["rank"] <= 3]) > 0.75
    first, second = metrics["skipgram"]["weight_digest_by_worker"]
    assert first == second
