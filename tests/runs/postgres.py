"""A real PostgreSQL server on loopback, and psql as its other client."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

USER, PASSWORD = "exporter", "hunter2 &;@/%é"


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    database: str = "postgres"

    @property
    def url(self):
        return f"jdbc:postgresql://127.0.0.1:{self.port}/{self.database}"

    def psql(self, **pipes):
        """As the superuser, who needs no password."""
        address = f"host=127.0.0.1 port={self.port} user=admin dbname={self.database}"
        words = [self.programs / "psql", "-XAqt", "-vON_ERROR_STOP=1", address]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | pipes
        return subprocess.Popen(words, encoding="utf-8", **pipes)

    def run(self, statements):
        with self.psql() as client:
            printed, _ = client.communicate(statements)
        assert client.returncode == 0
        return printed.strip()

    def rows(self, table):
        return json.loads(self.run(f"SELECT coalesce(json_agg(t), '[]') FROM {table} t"))

    def tables(self):
        return self.run("SELECT relname FROM pg_stat_user_tables ORDER BY 1").splitlines()

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while self.run(f"SELECT {condition}") != "t":
            assert time.monotonic() < deadline, condition
            time.sleep(0.1)

    @contextmanager
    def transaction(self, statement):
        """Stays open during the block. Yields a function that asks it for one line."""
        with self.psql() as client:

            def ask(query):
                print(f"{query};", file=client.stdin, flush=True)
                return client.stdout.readline().strip()

            assert ask(f"BEGIN; {statement}; SELECT 'begun'") == "begun"
            yield ask


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def running_server():
    programs, port = _programs(), free_port()
    # PostgreSQL refuses to run as root, and pytest's own folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.geteuid())
        data = Path(folder, "data")

        def run(program, *words):
            words = [programs / program, "-D", data, *words]
            subprocess.run(words, user=user, cwd=folder, check=True)

        run("initdb", "--username=admin", "--encoding=UTF8", "--no-locale", "--no-sync")
        logins = "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (data / "pg_hba.conf").write_text(logins)
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c autovacuum=off"
        run("pg_ctl", "start", "--log", data / "log", "-o", options)
        try:
            server = Postgres(programs, port)
            server.run(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE website")
            yield server
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def _programs():
    if named := os.environ.get("POSTGRES_BIN"):
        return Path(named)
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        pytest.skip("no PostgreSQL server: install one, or name its programs in POSTGRES_BIN")
    return Path(found).resolve().parent
