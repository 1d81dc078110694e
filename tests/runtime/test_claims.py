"""Claims on a real disk, by real processes."""

import os
import signal
import subprocess
import sys

import pytest

from sparkrec.runtime import claims
from sparkrec.runtime.claims import Busy, Claims
from sparkrec.runtime.errors import ClusterError
from sparkrec.runtime.host import Host
from sparkrec.runtime.places import LocalPlace

START = """
import pathlib, sys, time
from sparkrec.runtime.claims import Claims
from sparkrec.runtime.places import LocalPlace
folder = pathlib.Path(sys.argv[1])
with Claims(LocalPlace(folder)) as claims:
"""
HOLD = "    claims.take('it'); print(flush=True); time.sleep(600)"
COUNT = """
    for _ in range(25):
        with claims.holding('it'):
            count = int((folder / 'count').read_text())
            time.sleep(0.001)
            (folder / 'count').write_text(str(count + 1))
"""


class Elsewhere(Host):
    def is_running(self, process):
        return None


def start(code, folder):
    return subprocess.Popen([sys.executable, "-c", START + code, folder], stdout=subprocess.PIPE)


def test_processes_take_turns(tmp_path):
    (tmp_path / "count").write_text("0")
    for process in [start(COUNT, tmp_path) for _ in range(4)]:
        process.communicate()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"count": "100"}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a claim has to expire")
def test_a_claim_holds_while_its_owner_lives_and_not_a_moment_longer(tmp_path):
    with start(HOLD, tmp_path) as owner, Claims(LocalPlace(tmp_path)) as ours:
        owner.stdout.readline()
        owner.send_signal(signal.SIGSTOP)
        os.utime(next(tmp_path.iterdir()), (1, 1))
        with pytest.raises(Busy, match=f"process {owner.pid} on"):
            ours.take("it", patience=0)
        owner.kill()
        owner.wait()
        ours.take("it", patience=0)


def test_a_claim_from_another_machine_expires_and_its_owner_finds_out(tmp_path, monkeypatch):
    first, second = (Claims(LocalPlace(tmp_path), Elsewhere()) for _ in range(2))
    first.take("it")
    with pytest.raises(Busy):
        second.take("it", patience=0)
    os.utime(next(tmp_path.iterdir()), (1, 1))
    second.take("it", patience=0)
    monkeypatch.setattr(claims, "RENEWED_AFTER", 0)
    second.confirm()
    with pytest.raises(ClusterError, match="expired"):
        first.confirm()
