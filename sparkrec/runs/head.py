"""What an output serves and remembers. All of it changes only under the output's lock."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sparkrec.inputs.forgotten import Forgotten
from sparkrec.runs.folder import Manifest, Run, time_of
from sparkrec.runtime.formats import FORMAT_VERSION, MODEL_FOLDER, MODEL_INDEX, check_format
from sparkrec.runtime.places import Place

FORGOTTEN, LINEAGE = "forgotten.json", "lineage.json"
LOCK = "LATEST"  # the subject of the claim that is the output's lock
ROLLBACKS_KEPT = 20
_INVOICE = re.compile("invoice|order|basket|transaction|quantity|qty", re.IGNORECASE)
_LONG_AGO = "1970-01-01T00:00:00+00:00"


def owning(run_id: str) -> str:
    """The subject of the claim that a job has on the run that it writes."""
    return f"run.{run_id}"


def reading(run_id: str) -> str:
    """The subject of the claim that keeps a run whole while a job reads it."""
    return f"reading.{run_id}"


@dataclass(frozen=True)
class Lineage:
    # Runs that are not published, and took in events that the next published run must have.
    to_carry: list[str] = field(default_factory=list)
    # `at`, the `runs` that a person went back past, and how the last of them was `trained`.
    rollbacks: list[dict[str, Any]] = field(default_factory=list)

    @staticmethod
    def read(output: Place) -> "Lineage":
        found = _read(output / LINEAGE)
        return Lineage(found["to_carry"], found["rollbacks"]) if found else Lineage()

    def write(self, output: Place) -> None:
        to_carry, rollbacks = list(dict.fromkeys(self.to_carry)), self.rollbacks[-ROLLBACKS_KEPT:]
        _write(output / LINEAGE, to_carry=to_carry, rollbacks=rollbacks)


@dataclass(frozen=True)
class Head:
    published: Manifest | None
    to_carry: list[Manifest]
    lineage: Lineage
    forgotten: Forgotten

    @staticmethod
    def read(output: Place, published_id: str | None) -> "Head":
        lineage = Lineage.read(output)
        others = (with_training(Run(output, name)) for name in lineage.to_carry)
        return Head(
            published=with_training(Run(output, published_id)) if published_id else None,
            to_carry=[each for each in others if each and each["status"] != "held"],
            lineage=lineage,
            forgotten=read_forgotten(output),
        )

    @property
    def runs(self) -> dict[str, Manifest]:
        return {each["run_id"]: each for each in (self.published, *self.to_carry) if each}


def read_forgotten(output: Place) -> Forgotten:
    if found := _read(output / FORGOTTEN):
        return Forgotten(found["salt"], frozenset(found["hashes"]), found["revision"])
    return Forgotten()


def write_forgotten(output: Place, users: Forgotten) -> None:
    _write(
        output / FORGOTTEN, salt=users.salt, revision=users.revision, hashes=sorted(users.hashes)
    )


def describe_training(manifest: Manifest, weights: str) -> Manifest:
    """A manifest's `trained`, which every run with the same weights inherits."""
    used = {name: each["used"] for name, each in manifest["inputs"].items()}
    read_as = manifest["inputs"].get("events", {}).get("options", [])
    headers = [each.get("columns", {}).get(n) for each in read_as for n in ("session_id", "weight")]
    return {
        "run_id": manifest["run_id"],
        "weights": weights,
        "started_at": manifest["started_at"],
        "first_started_at": manifest["started_at"],
        "as_of": manifest["as_of"],
        "window": manifest.get("window", {"since": None, "until": None}),
        "events": manifest.get("events", {}),
        "volumes": manifest.get("volumes", used if manifest["job"] == "train" else {}),
        "forgotten": manifest.get("forgotten", {}),
        "on_invoices": bool(_INVOICE.search(" ".join(map(str, headers)))),
    }


def with_training(run: Run) -> Manifest | None:
    """The manifest. Where a release wrote it without `trained`, that is taken from the run's
    oldest ancestor that is still there."""
    manifest = oldest = run.manifest()
    if not manifest or not oldest or "trained" in manifest:
        return manifest
    seen = {run.id}
    while (parent := oldest.get("from_run")) and parent not in seen:
        seen.add(parent)
        oldest = Run(run.output, parent).manifest() or oldest
    if time_of(oldest, "as_of") > time_of(oldest, "started_at") + timedelta(days=1):
        # That release believed dates in the future, so the window's end is not known.
        days = {k: v for k, v in oldest.get("events", {}).items() if k in ("input", "by_day")}
        window = {"since": None} | oldest.get("window", {}) | {"until": None}
        oldest = oldest | {"as_of": _LONG_AGO, "events": days, "window": window}
    index = (run.folder / MODEL_FOLDER / MODEL_INDEX).read_json() or {}
    return manifest | {"trained": describe_training(oldest, index.get("fingerprint", ""))}


def _read(file: Place) -> dict[str, Any] | None:
    found = file.read_json()
    return found and check_format(found, file)


def _write(file: Place, **content: Any) -> None:
    file.write_json({"format_version": FORMAT_VERSION, **content})
