"""Copies a finished run, which may not change, without the users who have been forgotten since."""

from datetime import UTC, datetime

from pyspark.sql import DataFrame

from sparkrec.blocks.writing import Table
from sparkrec.inputs.forgetting import Forgetting
from sparkrec.inputs.forgotten import Forgotten
from sparkrec.inputs.selection import Selection
from sparkrec.pipeline.history import History
from sparkrec.pipeline.model import Model, ranked_audiences
from sparkrec.pipeline.outputs import AUDIENCES, OUTPUTS
from sparkrec.report.run_page import run_page
from sparkrec.runs.contents import describe, inspect_contents, write_tables
from sparkrec.runs.folder import REPORT, TABLES, Manifest, Run
from sparkrec.runs.head import with_training
from sparkrec.runtime.stages import Stages
from sparkrec.runtime.storage import SparkPlace


def copy_without(
    run: Run[SparkPlace], copy: Run[SparkPlace], users: Forgotten, stages: Stages
) -> Manifest:
    """Everyone else's lists stay exactly as they were. Returns the copy's manifest."""
    original, forgetting = with_training(run) or {}, Forgetting.of(users)
    saved = Model.load(run.output.spark, run.folder.uri)
    history = History.clean(
        {}, saved.settings, stages, saved.history, Selection(forgetting=forgetting)
    )
    model = saved.on(history, saved.settings, stages)
    tables: dict[str, Table | str] = {each.name: model.schema(each) for each in OUTPUTS}
    for name in set(TABLES) & set(run.folder.names()):
        rows = (run.folder / name).read_table().drop("run_id")
        tables[name] = without_forgotten(name, rows, forgetting)
    _ = model.learned  # a migration, if one is due, comes before the writes
    counts = write_tables(model, copy, stages, tables)
    users_before = original.get("lists", {}).get("users", original["metrics"]["users"])
    gone = (
        original["rows"]["recommendations"] - counts["recommendations"]
    ) // model.settings.lists.size
    contents = inspect_contents(model, copy, counts, users_before - gone, original)
    own = describe(model, copy, original["job"], datetime.now(UTC))
    unjudged: Manifest = {"passed": True, "enabled": False, "compared_with": None, "checks": []}
    manifest = own | {"gate": unjudged} | original | contents.figures
    manifest |= {
        key: own[key] for key in ("format_version", "run_id", "started_at", "volumes", "forgotten")
    }
    manifest |= {"status": "published", "copy_of": run.id}
    page = run_page(manifest, [], contents.neighbours, contents.people)
    (copy.folder / REPORT).replace(page.encode())
    return manifest


def without_forgotten(table: str, rows: DataFrame, forgetting: Forgetting) -> DataFrame:
    if table == "rejected":
        return forgetting.withhold(rows)
    kept = forgetting.drop_from(rows)
    return ranked_audiences(kept) if table == AUDIENCES.name and forgetting.sets else kept
