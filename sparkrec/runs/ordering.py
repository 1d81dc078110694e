"""Decides what a run must be built on, and whether it may take the published run's place.

An output has two clocks. Its weights are as new as the window that they were trained on, and only
newer training or a person replaces them. Its events are as new as the last delivery, and whatever
replaces the published run takes them over.
"""

from dataclasses import dataclass
from datetime import datetime

from sparkrec.runs.folder import Manifest, time_of
from sparkrec.runs.head import Head


@dataclass(frozen=True)
class Origin:
    """When a job began, and for `recommend`, where its weights come from."""

    started_at: datetime
    until: datetime | None = None
    model: str | None = None  # as given to --model
    run_id: str | None = None  # if that is a run of this output
    is_output: bool = False  # if it is this output itself

    def follows(self, first: Head) -> bool:
        """Whether the job is to refresh the published run, whichever that has become."""
        named = first.published is not None and self.run_id == first.published["run_id"]
        return self.is_output or named

    def parent(self, first: Head, head: Head) -> str | None:
        return head.published["run_id"] if head.published and self.follows(first) else self.run_id


@dataclass(frozen=True)
class Basis:
    """A run may be committed only while this is still what it would be built on."""

    parent: str | None  # the run of this output whose model it continues
    carry_from: tuple[str, ...]
    forgetting: str | None  # the revision of the output's forgotten users
    archived_because: str | None


def choose_basis(origin: Origin, trained: Manifest, first: Head, head: Head) -> Basis:
    """`trained` describes the job's weights, and `first` is the head that it found on starting."""
    parent, why = origin.parent(first, head), _why_archived(origin, trained, first, head)
    sources = [
        name
        for name, run in head.runs.items()
        if (run["job"] == "recommend" or run.get("carried"))
        and not (name == parent or _same_outside_model(origin, run))
    ]
    return Basis(parent, () if why else tuple(sources), head.forgotten.revision, why)


def is_older(trained: Manifest, other: Manifest) -> bool:
    """By the ends of their windows. Of two that end together, the later to start is newer."""
    if _ends_before(trained, other) or _ends_before(other, trained):
        return _ends_before(trained, other)
    return time_of(trained, "started_at") < time_of(other, "started_at")


def _why_archived(origin: Origin, trained: Manifest, first: Head, head: Head) -> str | None:
    if (published := head.published) is None:
        return None
    serving, rollbacks = published["trained"], head.lineage.rollbacks
    if origin.model is None:
        if is_older(trained, serving):
            return "the published weights were trained on a newer window"
        meanwhile = (each["trained"] for each in rollbacks if each not in first.lineage.rollbacks)
        if not all(_learns_more(trained, undone) for undone in meanwhile):
            return "the output was rolled back meanwhile, from weights that are no older"
        return None
    # A refresh that is overtaken while it runs joins the newer run, and is no backfill.
    if origin.until and all(_reaches_past(h.published, origin.until) for h in (first, head)):
        return "the published run's events are newer than --until"
    if origin.follows(first):
        return None
    is_serving = trained["weights"] == serving["weights"]
    for each in rollbacks:
        undone = not is_serving and each["trained"]["weights"] == trained["weights"]
        if undone or (origin.run_id in each["runs"] and origin.run_id != published["run_id"]):
            return "the output was rolled back from that --model"
    if origin.run_id:
        return None if is_serving else "--model has other weights than the published run"
    if _same_outside_model(origin, published):  # which decides for itself what is newest
        overtaken = origin.started_at < time_of(published, "started_at")
        return "a later job has published from the same --model" if overtaken else None
    older = not is_serving and is_older(trained, serving)
    return "the published weights were trained on a newer window" if older else None


def _learns_more(trained: Manifest, other: Manifest) -> bool:
    """Unlike a second attempt at the same night."""
    if trained["window"]["until"] or trained["events"].get("newest"):
        return _ends_before(other, trained)
    return trained["weights"] != other["weights"] and is_older(other, trained)


def _same_outside_model(origin: Origin, run: Manifest) -> bool:
    """Each such run is that model's history and one delivery, so none builds on another."""
    outside = origin.model is not None and not (origin.is_output or origin.run_id)
    return outside and run.get("from_model") == origin.model


def _reaches_past(run: Manifest | None, until: datetime) -> bool:
    return run is not None and until.timestamp() < _end(run)


def _ends_before(trained: Manifest, other: Manifest) -> bool:
    """Forgotten users' events count as our own."""
    if trained["window"]["until"]:
        return time_of(trained, "as_of").timestamp() < _end(other)
    ours, theirs = trained["events"].get("newest_read"), other["events"].get("steady_until")
    return ours is not None and theirs is not None and ours < theirs


def _end(run: Manifest) -> float:
    """--until, or else the end of the steady stream, which a few stragglers may trail."""
    as_of, started = (time_of(run, key).timestamp() for key in ("as_of", "started_at"))
    steady = run.get("events", {}).get("steady_until")
    if not run.get("window", {}).get("until"):
        return as_of if steady is None else steady
    # An --until in the future must not make backfills of all the nights until then.
    return min(as_of, started) if (steady or 0) <= started else as_of
