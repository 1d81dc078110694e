"""Exports to a real PostgreSQL server. The run is a stored one, with a few tables added."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from uuid import uuid4

import pandas as pd
import psutil
import pytest

from sparkrec.cli.main import main
from sparkrec.inputs.forgotten import Forgotten
from sparkrec.runs.head import write_forgotten
from sparkrec.runs.local import local_run
from sparkrec.runtime.places import LocalPlace
from tests.runs.nights import at_once
from tests.runs.postgres import PASSWORD, USER, free_port, running_server
from tests.support import ROOT, command, environment, manifest

LISTS = ["--only=recommendations", "--only=similar_items"]
RUNS_SEEN = """SELECT string_agg(concat_ws(' ', run_id, n), ' ' ORDER BY place) FROM (
    SELECT 1 AS place, run_id, count(*) AS n FROM shop_recommendations GROUP BY run_id UNION ALL
    SELECT 2, run_id, count(*) FROM shop_similar_items GROUP BY run_id) counts"""
HOLD_THE_SWAP = "LOCK shop_similar_items IN SHARE MODE"  # which lets readers through
IN_THE_SWAP = "EXISTS (SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation')"


@pytest.fixture(scope="module")
def server():
    with running_server() as running:
        yield running


@pytest.fixture
def database(server, spark, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    server.run(f"CREATE DATABASE {(name := f'test_{uuid4().hex}')} OWNER {USER}")
    return replace(server, database=name)


@pytest.fixture
def output(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/format_3_run", tmp_path / "it's [an] out")


def options(output, database, *more):
    return [str(output), f"--url={database.url}", f"--user={USER}", "--table=shop", *more]


def export(output, database, *more):
    return main(["export", *options(output, database, *more)])


def stored(output, name):
    return pd.read_parquet(local_run(output) / name)


def publish(output, run_id, status="published", **tables):
    """A run that has only these tables."""
    about = manifest(output) | {"run_id": run_id, "status": status}
    run = output / "runs" / run_id
    for name, rows in tables.items():
        (run / name).mkdir(parents=True)
        rows.assign(run_id=run_id).to_parquet(run / name / "part-0.parquet", index=False)
    about["rows"] = {name: len(rows) for name, rows in tables.items()}
    (run / "manifest.json").write_text(json.dumps(about))
    (output / "LATEST").write_text(run_id)


def publish_shorter_lists(output, run_id):
    """Returns what RUNS_SEEN says of them."""
    tables = {name: stored(output, name)[:-5] for name in ("recommendations", "similar_items")}
    publish(output, run_id, **tables)
    return " ".join(f"{run_id} {len(rows)}" for rows in tables.values())


def primary_key(database, table):
    found = database.run(f"SELECT indexdef FROM pg_indexes WHERE tablename = '{table}'")
    return found.rpartition("btree ")[2]


def test_every_table_arrives_as_it_is_with_a_key_to_look_it_up_by(output, database):
    keys = {
        "item_embeddings": ["item_id"],
        "predictions": ["user_id", "item_id"],
        "recommendations": ["user_id", "rank"],
        "similar_items": ["item_id", "rank"],
        "user_embeddings": ["user_id"],
    }
    assert export(output, database) == 0
    assert database.tables() == [f"shop_{name}" for name in keys]
    for name, key in keys.items():
        expected = stored(output, name)
        found = pd.DataFrame(database.rows(f"shop_{name}"), columns=expected.columns)
        found, expected = (rows.sort_values(key, ignore_index=True) for rows in (found, expected))
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)
        assert primary_key(database, f"shop_{name}") == f"({', '.join(key)})"


def test_a_list_is_one_row_in_order_for_each_user_item_or_group(output, database):
    big = 2**62 + 1
    grouped = pd.DataFrame(
        [(7, "pens", 2, "c", 1), (7, "l'encre", 1, 'b"\\', 10), (7, "l'encre", 1, "é", 2)],
        columns=["user_id", "group", "group_rank", "item_id", "rank"],
    )
    audiences = pd.DataFrame({"item_id": "a", "user_id": [1, big], "rank": [2, 1], "score": 0.5})
    lists = stored(output, "recommendations")
    publish(
        output, "new", recommendations=lists, audiences=audiences, grouped_recommendations=grouped
    )
    assert export(output, database, "--shape=lists") == 0

    found = database.rows("shop_recommendations")
    items = {row["user_id"]: [entry["item_id"] for entry in row["list"]] for row in found}
    assert items == lists.sort_values("rank").groupby("user_id").item_id.agg(list).to_dict()
    best_first = [
        {"user_id": big, "rank": 1, "score": 0.5},
        {"user_id": 1, "rank": 2, "score": 0.5},
    ]
    assert database.rows("shop_audiences") == [
        {"item_id": "a", "list": best_first, "run_id": "new"}
    ]
    assert [tuple(row.values()) for row in database.rows("shop_grouped_recommendations")] == [
        (7, "l'encre", 1, [{"rank": 2, "item_id": "é"}, {"rank": 10, "item_id": 'b"\\'}], "new"),
        (7, "pens", 2, [{"rank": 1, "item_id": "c"}], "new"),
    ]
    assert primary_key(database, "shop_grouped_recommendations") == "(user_id, group_rank)"

    assert export(output, database, "--table=flat", "--only=grouped_recommendations") == 0
    assert primary_key(database, "flat_grouped_recommendations") == "(user_id, group_rank, rank)"


def test_readers_see_one_whole_run_through_a_kill_and_the_next_export(output, database, tmp_path):
    assert export(output, database, *LISTS) == 0
    old, new = database.run(RUNS_SEEN), publish_shorter_lists(output, "second")
    words = ["sparkrec", "export", *options(output, database)]
    with (
        (tmp_path / "seen").open("w") as seen,
        database.psql(stdout=seen) as reader,
        database.transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ") as snapshot,
    ):
        try:
            print(RUNS_SEEN, r"\watch 0.02", file=reader.stdin, flush=True)
            with database.transaction(HOLD_THE_SWAP):
                job = psutil.Popen(words, env=environment(), cwd=tmp_path)
                try:
                    database.wait_for(IN_THE_SWAP)
                finally:
                    job.kill()
                assert job.wait() == -signal.SIGKILL
            database.wait_for("NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory')")
            assert database.run(RUNS_SEEN) == old
            assert len(database.tables()) == 4

            assert export(output, database) == 0
            assert database.tables() == ["shop_recommendations", "shop_similar_items"]
            assert snapshot(RUNS_SEEN) == old
            database.run("SELECT pg_sleep(0.5)")
        finally:
            reader.send_signal(signal.SIGINT)
    polls = (tmp_path / "seen").read_text().strip().splitlines()
    assert polls == [old] * polls.count(old) + [new] * polls.count(new)
    assert (polls[0], polls[-1]) == (old, new)


def test_an_export_keeps_its_run_from_prune_and_a_second_waits_and_ends_on_the_newest(
    output, database, spark
):
    assert export(output, database, *LISTS) == 0

    def start():
        return pool.submit(at_once, spark, lambda: export(output, database, *LISTS))

    with ThreadPoolExecutor() as pool, database.transaction(HOLD_THE_SWAP):
        first = start()
        database.wait_for(IN_THE_SWAP)
        second = start()
        database.wait_for(
            "EXISTS (SELECT FROM pg_locks WHERE NOT granted AND locktype = 'advisory')"
        )
        newest = publish_shorter_lists(output, "second")
        assert main(["prune", str(output), "--keep=0"]) == 0
        assert (output / "runs/first/recommendations").exists()
    assert first.result() + second.result() == [0, 0]
    assert database.run(RUNS_SEEN) == newest
    assert main(["prune", str(output), "--keep=0"]) == 0
    assert not (output / "runs/first").exists()


def test_a_connection_lost_in_the_swap_changes_nothing_and_asks_for_a_retry(
    output, database, spark, capsys
):
    assert export(output, database, *LISTS) == 0
    old = database.run(RUNS_SEEN)
    publish_shorter_lists(output, "second")
    with ThreadPoolExecutor() as pool, database.transaction(HOLD_THE_SWAP):
        job = pool.submit(at_once, spark, lambda: export(output, database))
        database.wait_for(IN_THE_SWAP)
        database.run("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted")
    assert job.result() == [1]
    assert capsys.readouterr().err.endswith("Run this again.\n")
    assert database.run(RUNS_SEEN) == old


def test_grants_views_and_indexes_survive_under_any_name(output, database):
    name, table = '--table=My "shop".x\'; --?\\', '"My ""shop"""."x\'; --?\\_recommendations"'
    assert export(output, database, name, "--only=recommendations") == 0
    database.run(
        f"CREATE VIEW best AS SELECT * FROM {table} WHERE rank = 1;"
        f"CREATE INDEX mine ON {table} (item_id); GRANT SELECT ON {table} TO website"
    )
    publish_shorter_lists(output, "second")
    assert export(output, database, name, "--only=recommendations") == 0
    assert database.run("SELECT DISTINCT run_id FROM best") == "second"
    assert database.run(f"SELECT has_table_privilege('website', $${table}$$, 'SELECT')") == "t"
    assert database.run("SELECT count(*) FROM pg_indexes WHERE indexname = 'mine'") == "1"


def test_no_exported_table_is_left_on_another_run_but_a_renamed_one_is_kept(output, database):
    embeddings = ["--only=user_embeddings", "--only=item_embeddings"]
    assert export(output, database, *LISTS, *embeddings) == 0
    database.run("ALTER TABLE shop_item_embeddings RENAME TO shop_kept")
    new = publish_shorter_lists(output, "second")
    assert export(output, database, "--only=recommendations") == 0
    assert database.run(RUNS_SEEN) == new
    assert database.rows("shop_user_embeddings") == []
    assert database.run("SELECT DISTINCT run_id FROM shop_kept") == "first"


def test_a_user_forgotten_since_the_run_stays_out(output, database):
    gone = stored(output, "recommendations").user_id[0]
    write_forgotten(LocalPlace(output), Forgotten().adding([str(gone).encode()]))
    names = ["recommendations", "user_embeddings"]
    assert export(output, database, "--shape=lists", *(f"--only={name}" for name in names)) == 0
    for name in names:
        found = {row["user_id"] for row in database.rows(f"shop_{name}")}
        assert found == set(stored(output, name).user_id) - {gone}


def test_what_cannot_be_swapped_in_is_refused_with_nothing_lost(output, database, capsys):
    assert export(output, database, *LISTS) == 0
    database.run("CREATE TABLE shop_predictions AS SELECT 'mine' AS note")
    before = database.run(RUNS_SEEN)

    def refusal(*more):
        tables = database.tables()
        assert export(output, database, *more) == 2
        assert (database.run(RUNS_SEEN), database.tables()) == (before, tables)
        return capsys.readouterr().err

    assert "public.shop_predictions exists, and was not made by" in refusal()
    assert database.rows("shop_predictions") == [{"note": "mine"}]
    assert "has no column list jsonb" in refusal(*LISTS, "--shape=lists")
    similar = stored(output, "similar_items")
    publish(output, "nul", similar_items=similar.assign(item_id=similar.item_id + "\0"))
    assert "0x00\n       Correct that value" in refusal()
    publish(output, "held", "held", similar_items=similar)
    assert "has no published run" in refusal()
    publish(output, "damaged", similar_items=similar)
    similar[:5].to_parquet(local_run(output) / "similar_items/part-0.parquet")
    assert "has 5 rows, and its run wrote 400" in refusal()
    publish(output, "short", similar_items=similar[:5])
    database.run("ALTER TABLE shop_similar_items ADD CONSTRAINT late CHECK (run_id = 'first')")
    assert 'violates check constraint "late"' in refusal()
    database.run(
        "CREATE TABLE notes AS SELECT user_id, rank FROM shop_recommendations; ALTER TABLE notes "
        "ADD FOREIGN KEY (user_id, rank) REFERENCES shop_recommendations ON DELETE CASCADE"
    )
    assert "notes has a foreign key" in refusal()
    (output / "LATEST").unlink()
    assert "has no published run" in refusal()


@pytest.mark.parametrize(
    ("option", "code", "said"),
    [
        ("--url={url}?password=hunter3", 2, "password authentication failed"),
        ("--url={url}?user=me;password=hunter3", 2, "password authentication failed"),
        ("--url={url}?password=hunter3%", 2, "not written as %25"),
        ("--url={url}_2", 2, "Create the database"),
        ("--url=jdbc:postgresql://127.0.0.1:{closed}/a?password=hunter3", 1, "host and port"),
        ("--url=jdbc:postgresql://me:hunter3@127.0.0.1:{closed}/a", 2, "PGPASSWORD"),
        ("--url=jdbc:mysql://127.0.0.1:{closed}/a?password=hunter3", 2, "only PostgreSQL"),
        ("--password=hunter3", 2, "Cannot read --password-file"),
        ("--password-file=/dev/null", 2, "Check --user, and the password"),
        ("--only=rejected", 2, "no table rejected. It has: recommendations, predictions"),
        ("--table=a.b.c", 2, "NAME or SCHEMA.NAME"),
        (f"--table={'é' * 24}", 2, "1 byte(s) over PostgreSQL's 63"),
        ("--table=information_schema.shop", 2, "needs CREATE on the schema"),
    ],
)
def test_bad_input_gets_one_message_without_the_password(
    output, database, capfd, option, code, said
):
    assert export(output, database, option.format(url=database.url, closed=free_port())) == code
    printed = "".join(capfd.readouterr())
    assert printed.startswith("error: ")
    assert said in printed
    assert len(printed.splitlines()) <= 2
    assert "hunter" not in printed
    assert database.tables() == []


def test_spark_submit_needs_no_packages_and_logs_no_password(output, database, tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    (events := tmp_path / "events").mkdir()
    conf = {"eventLog.enabled": "true", "eventLog.dir": events, "eventLog.compress": "false"}
    words = ["spark-submit", "--master=local[2]"]
    words += [
        f"--conf=spark.{key}={value}" for key, value in (conf | {"log.level": "INFO"}).items()
    ]
    words += [
        ROOT / "jobs/export.py",
        *options(output, database, "--password-file=password", LISTS[0]),
    ]
    done = command(*words, folder=tmp_path, PGPASSWORD="")
    assert done.returncode == 0, done.stdout
    assert len(database.rows("shop_recommendations")) == len(stored(output, "recommendations"))
    logged = "".join(file.read_text() for file in events.rglob("events_*"))
    assert "SaveIntoDataSourceCommand" in logged
    assert "hunter2" not in logged + done.stdout + done.stderr
