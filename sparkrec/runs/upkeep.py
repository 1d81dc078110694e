"""What a person does to an output: publish another run, delete old ones, undo a --forget."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from sparkrec.inputs.forgotten import Forgotten
from sparkrec.runs.folder import (
    MANIFEST,
    Manifest,
    Run,
    finished_runs,
    latest_id,
    time_of,
    viewed_runs,
)
from sparkrec.runs.head import (
    LOCK,
    Head,
    Lineage,
    owning,
    read_forgotten,
    reading,
    with_training,
    write_forgotten,
)
from sparkrec.runs.ordering import is_older
from sparkrec.runtime.claims import Busy, Claims
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import SCRATCH, published_id
from sparkrec.runtime.places import Place

ABANDONED_AFTER = timedelta(days=7)

# Writes the first run's tables, model and report into the second, less the forgotten users'.
Copier = Callable[[Run, Run, Forgotten], Manifest]


def publish_run(run: Run, claims: Claims, copy: Copier) -> Run:
    """Roll back to a run, or accept a held one. Returns the run that is now published, which is
    a copy if users have been forgotten since."""
    output, served, draft = run.output, run, None
    while True:
        with claims.holding(LOCK):
            chosen, head = _whole(run), Head.read(output, latest_id(output))
            manifest, now = draft or chosen, claims.host.now()
            if head.forgotten.revision in (None, manifest.get("forgetting")):
                claims.confirm()
                _lineage_after(chosen, head, output, now.isoformat()).write(output)
                if draft or manifest["status"] != "published":
                    changes = {"status": "published", "published_by_hand_at": now.isoformat()}
                    (served.folder / MANIFEST).write_json(manifest | changes)
                served.make_latest()
                served.marker.delete()
                break
            claims.share(reading(run.id))
        if served == run:
            served = Run.new(output, now)
            claims.take(owning(served.id))
            served.mark_started(now)
        draft = copy(run, served, head.forgotten) | {"forgetting": head.forgotten.revision}
    if draft:
        (served.folder / SCRATCH).delete()
    return served


def _whole(run: Run) -> Manifest:
    if (manifest := with_training(run)) is None:
        raise InputError(
            f"{run.output} has no finished run {run.id}. See: sparkrec runs {run.output}"
        )
    if missing := run.missing():
        raise InputError(f"Run {run.id} is incomplete: it has no {missing[0]}.")
    return manifest


def _lineage_after(chosen: Manifest, head: Head, output: Place, now: str) -> Lineage:
    """Going forward keeps the events of the run that makes way. Going back drops them, as they
    may be what was wrong."""
    lineage, published = head.lineage, head.published
    if published is None or published["run_id"] == chosen["run_id"]:
        return lineage
    ours, theirs = chosen["trained"], published["trained"]
    same, accepted = ours["weights"] == theirs["weights"], chosen["status"] == "held"
    forward = accepted if same else not is_older(ours, theirs)
    to_carry = [*lineage.to_carry, published["run_id"]] if forward or accepted else []
    if forward:
        return Lineage(to_carry, lineage.rollbacks)
    since = time_of(chosen, "started_at")
    later = {run["run_id"] for run in finished_runs(output) if time_of(run, "started_at") > since}
    ends = {key: theirs["events"].get(key) for key in ("steady_until", "newest_read")}
    runs = sorted({*later, published["run_id"]})
    rollback = {"at": now, "runs": runs, "trained": theirs | {"events": ends}}
    return Lineage(to_carry, [*lineage.rollbacks, rollback])


def unforget(output: Place, claims: Claims, ids: Sequence[bytes]) -> tuple[int, int]:
    """How many of the users had been forgotten, and how many others still are."""
    with claims.holding(LOCK):
        before = read_forgotten(output)
        if (after := before.without(ids)) != before:
            claims.confirm()
            write_forgotten(output, after)
    return len(before.hashes) - len(after.hashes), len(after.hashes)


def unfinished_runs(output: Place) -> list[Run]:
    runs = (Run(output, name) for name in (output / "runs").names())
    return [run for run in runs if run.marker.exists() and _is_unfinished(run)]


def old_runs(output: Place, claims: Claims, keep: int, older_than: timedelta) -> list[Run]:
    """Held and archived runs do not count towards `keep`, and so displace no good one."""
    runs = sorted(finished_runs(output), key=lambda run: time_of(run, "started_at"), reverse=True)
    now, old, good = claims.host.now(), [], 0
    for manifest in runs:
        run = Run(output, manifest["run_id"])
        if good >= keep and now - time_of(manifest, "started_at") >= older_than:
            old.append(run)
        elif manifest["status"] == "published" and not run.missing():
            good += 1
    old += [run for run in unfinished_runs(output) if _age(run, claims) > older_than]
    in_use = _in_use(output, claims)
    return [run for run in old if not in_use(run)]


def delete_run(run: Run, claims: Claims) -> bool:
    """Whether it was deleted. Anything in its folder that we did not write stays."""
    with suppress(Busy), _if_there_is_room(claims, owning(run.id), patience=0):
        with _if_there_is_room(claims, LOCK, patience=60):
            if _in_use(run.output, claims, sweep=True)(run):
                return False
            claims.confirm()
            run.withdraw()
        run.delete()
        return True
    return False


@contextmanager
def _if_there_is_room(claims: Claims, subject: str, patience: float) -> Iterator[None]:
    """Where not even an empty file can be made, no other job can begin or publish either."""
    with suppress(OSError):
        claims.take(subject, patience)
    try:
        yield
    finally:
        claims.release(subject)


def _in_use(output: Place, claims: Claims, sweep: bool = False) -> Callable[[Run], bool]:
    ids = {published_id(output), *viewed_runs(output).values(), *Lineage.read(output).to_carry}
    claimed = claims.of_others(sweep)

    def is_in_use(run: Run) -> bool:
        resumable = _is_unfinished(run) and _age(run, claims) < ABANDONED_AFTER
        return run.id in ids or bool(claimed & {owning(run.id), reading(run.id)}) or resumable

    return is_in_use


def _is_unfinished(run: Run) -> bool:
    try:
        return run.finished() is None
    except InputError:  # of a newer format
        return False


def _age(run: Run, claims: Claims) -> timedelta:
    """Since an unfinished run was last started."""
    marker = run.marker.read_json()
    return claims.host.now() - time_of(marker, "started_at") if marker else timedelta(0)
