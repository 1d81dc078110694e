"""Takes a job from its claim on a run id to its commit, whatever other jobs do meanwhile.

It may be killed between any two steps. Nothing here needs Spark, which stays behind `Work`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from sparkrec.inputs.forgotten import Forgotten
from sparkrec.runs.folder import MANIFEST, REPORT, Manifest, Run, finished_runs, time_of
from sparkrec.runs.head import (
    LOCK,
    Head,
    owning,
    read_forgotten,
    reading,
    with_training,
    write_forgotten,
)
from sparkrec.runs.ordering import Basis, Origin, choose_basis
from sparkrec.runtime.claims import Busy, Claims
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import LATEST, SCRATCH, published_id

TURN = "turn"  # a job that has had to start again keeps it, so that it cannot lose for ever


class Work(Protocol):
    def identify(self, forgotten: Forgotten) -> str:
        """The fingerprint of the inputs and settings, for a run that has finished. Only reads."""

    def open(self, parent: str | None) -> Sequence[bytes]:
        """Open the inputs. Returns the ids of the users to forget."""

    def begin(self, forgotten: Forgotten) -> Manifest | None:
        """Clean, and train. Returns how the weights were `trained`; None to stop early."""

    def write(self, basis: Basis, head: Head) -> Manifest:
        """The tables and the model, over any that it wrote before. Returns a draft manifest."""

    def judge(self, draft: Manifest, before: Manifest | None) -> dict[str, Any]: ...

    def report(self, manifest: Manifest, earlier: list[Manifest]) -> str: ...


@dataclass(frozen=True)
class Job:
    run: Run
    kind: str  # of model
    origin: Origin
    work: Work
    claims: Claims
    note: Callable[[str], None]

    def carry_out(self) -> Manifest | None:
        """The manifest, or None if the work stopped early."""
        run = self.run
        finished = run.finished()
        if finished and finished["status"] != "held" and run.is_settled():  # it can never change
            run.check_ours()
            return self._repeated(finished) or self._refuse_id()
        self.claims.take(
            owning(run.id), note=lambda who: self.note(f"Waiting for {who}, which has run {run.id}")
        )
        run.check_ours()
        if not ((finished := run.finished()) and (manifest := self._repeated(finished))):
            manifest = self._build()
        if manifest:
            self._settle()
        return manifest

    def _repeated(self, finished: Manifest) -> Manifest | None:
        same = self.work.identify(read_forgotten(self.run.output)) == finished["fingerprint"]
        return finished if same else None

    def _build(self) -> Manifest | None:
        run, origin = self.run, self.origin
        first, is_new = self._claim_head(), not run.marker.exists() and not run.manifest()
        ids = self.work.open(origin.parent(first, first))
        with self.claims.holding(LOCK):
            self._start()
            known = read_forgotten(run.output)
            if (forgotten := known.adding(ids)) != known:  # now, whatever becomes of the run
                write_forgotten(run.output, forgotten)
        try:
            trained = self.work.begin(forgotten)
        except InputError:
            if is_new and not run.has_stages():  # a refusal leaves nothing behind
                self.claims.confirm()
                run.delete()
            raise
        if trained is None:
            return None
        while True:
            head = self._claim_head()
            basis = choose_basis(origin, trained, first, head)
            draft, earlier = self.work.write(basis, head), finished_runs(run.output)
            with suppress(Busy):  # the turn is only for fairness
                self.claims.take(TURN, note=lambda who: self.note(f"Waiting for {who} to publish"))
            with self.claims.holding(LOCK):
                if choose_basis(origin, trained, first, head := self._head()) == basis:
                    return self._commit(draft, basis, head, earlier, origin.follows(first))
            self.note(f"{run.output} has changed meanwhile; making the lists again")

    def _start(self) -> None:
        """A held run is withdrawn first, and so is one whose commit was cut off."""
        run = self.run
        if (finished := run.finished()) and finished["status"] != "held":
            self._refuse_id()
        if self.origin.run_id == run.id:
            raise InputError(f"--model is run {run.id} itself. Use a new --run-id.")
        if reading(run.id) in self.claims.of_others():
            raise Busy(f"Another job is reading run {run.id}. Run this again once it has ended.")
        self.claims.confirm()
        run.mark_started(self.origin.started_at)
        for name in (MANIFEST, REPORT):
            (run.folder / name).delete()

    def _commit(
        self, draft: Manifest, basis: Basis, head: Head, earlier: list[Manifest], follows: bool
    ) -> Manifest:
        run, why, before = self.run, basis.archived_because, head.published
        if why:  # judged against the good run of its own time
            earlier = [e for e in earlier if time_of(e, "as_of") <= time_of(draft, "as_of")]
            good = [each["run_id"] for each in earlier if each["status"] != "held"]
            before = with_training(Run(run.output, good[-1])) if good else None
        gate = self.work.judge(draft, before)
        status = ("archived" if why else "published") if gate["passed"] else "held"
        manifest = draft | {
            "status": status,
            "archived_because": why,
            "gate": gate,
            "forgetting": basis.forgetting,
        }
        page = self.work.report(manifest, earlier)
        self.claims.confirm()
        if status == "archived" and follows:  # too late to serve, but its events are news
            replace(head.lineage, to_carry=[*head.lineage.to_carry, run.id]).write(run.output)
        (run.folder / REPORT).replace(page.encode())
        (run.folder / MANIFEST).write_json(manifest)
        if status == "published":
            self.claims.confirm()
            run.make_latest()
            if head.lineage.to_carry:
                replace(head.lineage, to_carry=[]).write(run.output)
        return manifest

    def _settle(self) -> None:
        self.claims.release(TURN)
        if not (self.run.output / LATEST).exists():  # `renames` may have been cut off
            with self.claims.holding(LOCK):
                if published_id(self.run.output) == self.run.id:
                    self.run.make_latest()
        self.claims.confirm()
        (self.run.folder / SCRATCH).delete()

    def _claim_head(self) -> Head:
        with self.claims.holding(LOCK):
            head = self._head()
            for name in filter(None, (*head.runs, self.origin.run_id)):
                self.claims.share(reading(name))
        return head

    def _head(self) -> Head:
        output = self.run.output
        head = Head.read(output, published_id(output))
        if head.published and (kind := head.published["model"]) != self.kind:
            raise InputError(
                f"{output} holds {kind} runs. Give {self.kind} an --output of its own."
            )
        return head

    def _refuse_id(self) -> Manifest:
        raise InputError(
            f"Run {self.run.id} has already finished, with other inputs or settings. "
            "Use a new --run-id."
        )
