"""Jobs and people on one output, interleaved and killed at every operation on its storage.

The claims, the ordering, the commit and the upkeep are the real ones. The work is a toy with no
Spark in it: a run is a set of (hour, user) events, and weights are named for their window's end.
"""

import random
from datetime import UTC, datetime, timedelta

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from sparkrec.runs import upkeep
from sparkrec.runs.folder import TABLES, Run, finished_runs, time_of
from sparkrec.runs.head import describe_training
from sparkrec.runs.ordering import Origin
from sparkrec.runs.publishing import Job
from sparkrec.runtime.claims import Claims
from sparkrec.runtime.errors import ClusterError, InputError
from sparkrec.runtime.formats import published_id
from tests.runs.simulation import Memory, World

USERS = [b"ada-lovelace", b"grace-hopper", b"alan-turing"]
PARTS = (*TABLES, "model/events")
FOREIGN = "out/runs/theirs/notes.txt"


def moment(hour):
    return datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=hour)


def events_of(run, part="model/events"):
    return {(hour, user.encode()) for hour, user in (run.folder / part).read_json()["events"]}


def end_of(manifest):
    return (time_of(manifest["trained"], "as_of") - moment(0)) // timedelta(hours=1)


def write_run(run, process, confirm, events, forgotten):
    """Returns the stamp that all its parts bear."""
    kept = [
        [hour, user.decode()]
        for hour, user in events
        if not forgotten.hashed([user]) <= forgotten.hashes
    ]
    stamp = f"{process.pid} {process.now()}"
    process.compute()
    confirm()
    for part in (*PARTS, "model/model.json"):
        (run.folder / part).write_json({"stamp": stamp, "events": kept})
    return stamp


class Toy:
    """`publishing.Work`."""

    def __init__(self, machine, process, run, origin, claims):
        self.machine, self.process, self.run, self.origin = machine, process, run, origin
        self.about, self.confirm = process.about, claims.confirm

    def identify(self, forgotten):
        return str([self.about[key] for key in ("until", "events", "forget", "model")])

    def open(self, parent):
        self.parent, self.process.began_at = (
            parent and Run(self.run.output, parent),
            self.process.now(),
        )
        if self.origin.model and (
            not parent or self.parent.missing() or not self.parent.manifest()
        ):
            assert not self.origin.is_output or not parent, "the published run was not whole"
            raise InputError("no model")
        return self.about["forget"]

    def begin(self, forgotten):
        self.machine.forgotten.update(self.about["forget"])
        self.process.compute()
        self.confirm()
        (self.run.folder / "_scratch/stage/_summary").replace(b"")
        if self.about["stops"]:
            return None
        if self.origin.model:
            return self.parent.manifest()["trained"]
        weights = f"{self.about['until']} by {self.process.pid}"
        self.trained = describe_training(self._describe(), weights)
        return self.trained

    def write(self, basis, head):
        self.process.compute()
        self.confirm()
        output, events = self.run.output, set(self.about["events"])
        if basis.parent:
            self.trained = Run(output, basis.parent).manifest()["trained"]
            events |= events_of(Run(output, basis.parent))
        draft = self._describe() | {"trained": self.trained, "from_run": basis.parent}
        for name in basis.carry_from:
            events |= {each for each in events_of(Run(output, name)) if each[0] >= end_of(draft)}
        stamp = write_run(self.run, self.process, self.confirm, events, head.forgotten)
        return draft | {"stamp": stamp, "carried": basis.carry_from}

    def judge(self, draft, before):
        return {"passed": not self.about["collapses"]}

    def report(self, manifest, earlier):
        return "page"

    def _describe(self):
        until = self.origin.until and self.origin.until.isoformat()
        return {
            "format_version": 1,
            "sparkrec_version": "",
            "run_id": self.run.id,
            "model": "toy",
            "job": "recommend" if self.origin.model else "train",
            "fingerprint": self.identify(None),
            "as_of": until or moment(max(self.about["events"])[0]).isoformat(),
            "started_at": self.origin.started_at.isoformat(),
            "window": {"since": None, "until": until},
            "inputs": {},
        }


class Schedule(RuleBasedStateMachine):
    @initialize(overwrites=st.booleans(), seed=st.integers(0, 1000))
    def first_night(self, overwrites, seed):
        self.world, self.random = World(overwrites, self.check_change), random.Random(seed)
        self.output = Memory(self.world)
        self.world.files[FOREIGN] = b"mine"
        self.hour, self.log = 0, set()
        self.forgotten, self.ever_forgotten = set(), set()
        self.serving, self.owed = None, set()
        self.finished = set()  # the ids of the runs that may never change
        self.writers = {}  # by the id of the run whose tables they have begun
        self.by_hand = []  # when a person published, and the ends of the windows before and after
        self.train(back=0, forget=[], collapses=False, stops=False, steps=0)
        self.world.finish()

    def start_job(self, steps, **about):
        def job(process):
            output, until = Memory(self.world, process), about["until"]
            model, named = about["model"], None if about["model"] == "out" else about["model"]
            origin = Origin(process.now(), until and moment(until), model, named, model == "out")
            process.started_at, run = origin.started_at, Run(output, about["run_id"])
            with Claims(output, process) as claims:
                work = Toy(self, process, run, origin, claims)
                return Job(run, "toy", origin, work, claims, lambda _: None).carry_out()

        undoing = {each.about.get("user") for each in self.world.running}
        about["forget"] = [user for user in about["forget"] if user not in undoing]
        self.ever_forgotten.update(about["forget"])
        about = {"run_id": f"run-{len(self.world.processes)}", "stops": False} | about
        self.start(job, steps, **about | {"role": "job"})

    def start(self, action, steps, **about):
        about["may_raise"] = InputError, ClusterError
        self.advance(self.world.start(action, **about), steps)

    def advance(self, process, steps):
        """A job's long stretches of work end a turn, so a large one is taken in pieces."""
        for _ in range(1 + steps // 50):
            process.advance(steps)

    def advance_to(self, process, file):
        self.changed = ""
        for _ in range(300):
            if not (process.ended or file in self.changed):
                process.advance(1)

    def start_person(self, role, steps, action, **about):
        def person(process):
            process.started_at = process.now()
            with Claims(output := Memory(self.world, process), process) as claims:
                return action(output, claims)

        self.start(person, steps, role=role, **about)

    STEPS = st.sampled_from([0, 20, 45, 100, 150, 400])
    FORGET = st.lists(st.sampled_from(USERS), max_size=1) | st.just([]) | st.just([])
    RARELY = st.sampled_from([False] * 5 + [True])
    WHICH = st.integers(0, 30)
    few = precondition(lambda self: len(self.world.running) < 4)

    @few
    @rule(
        back=st.sampled_from([0, 0, 1, 2, 5]),
        forget=FORGET,
        collapses=RARELY,
        stops=RARELY,
        steps=STEPS,
    )
    def train(self, back, forget, collapses, stops, steps):
        """With `back`, it is a late night or a backfill."""
        self.hour += not back
        until = max(self.hour - back, 1)
        events = sorted(each for each in self.log if each[0] < until)
        about = {"until": until, "events": events, "model": None, "stops": stops}
        self.start_job(steps, forget=forget, collapses=collapses, **about)

    @few
    @rule(
        user=st.sampled_from(USERS),
        forget=FORGET,
        collapses=RARELY,
        lag=st.sampled_from([None, None, 0, 0, 2]),
        steps=STEPS,
    )
    def recommend(self, user, forget, collapses, lag, steps, model="out"):
        """With no `lag` it has no --until."""
        self.log.add(event := (hour := max(self.hour - (lag or 0), 0), user))
        self.hour += not lag
        about = {"until": None if lag is None else hour + 1, "events": [event], "model": model}
        self.start_job(steps, forget=forget, collapses=collapses, **about)

    @few
    @rule(which=WHICH, user=st.sampled_from(USERS), steps=STEPS)
    def recommend_from_a_named_run(self, which, user, steps):
        self.recommend(user, [], False, None, steps, self.a_finished_run(which))

    @few
    @rule(which=WHICH, changed=RARELY, foreign=RARELY, steps=STEPS)
    def retry(self, which, changed, foreign, steps):
        """Whether or not the first attempt has ended."""
        jobs = [each.about for each in self.world.processes if each.about["role"] == "job"]
        about = jobs[-1 - which % min(len(jobs), 4)] | {"stops": False}
        if changed:
            about |= {"events": [*about["events"], (0, USERS[0])], "collapses": False}
        self.start_job(steps, **about | ({"run_id": "theirs"} if foreign else {}))

    @few
    @rule(which=WHICH, steps=STEPS)
    def roll_back_or_accept(self, which, steps):
        name = self.a_finished_run(which)

        def publish(output, claims):
            def copy(run, to, forgotten):
                claims.confirm()
                stamp = write_run(to, claims.host, claims.confirm, events_of(run), forgotten)
                return run.manifest() | {"run_id": to.id, "stamp": stamp}

            return upkeep.publish_run(Run(output, name), claims, copy)

        self.start_person("publish", steps, publish, run_id=name)

    @few
    @rule(keep=st.integers(0, 2), steps=STEPS)
    def prune(self, keep, steps):
        def prune(output, claims):
            for run in upkeep.old_runs(output, claims, keep, timedelta(0)):
                upkeep.delete_run(run, claims)

        self.start_person("prune", steps, prune)

    @precondition(
        lambda self: self.forgotten and not any(p.about.get("forget") for p in self.world.running)
    )
    @rule(steps=STEPS)
    def unforget(self, steps):
        self.forgotten.remove(user := min(self.forgotten))
        self.start_person("unforget", steps, lambda o, c: upkeep.unforget(o, c, [user]), user=user)

    @precondition(lambda self: self.world.running)
    @rule(turns=st.sampled_from([3, 20, 100]), killing=RARELY)
    def interleave(self, turns, killing):
        for _ in range(turns):
            if running := self.world.running:
                self.random.choice(running).advance(self.random.choice([1, 2, 5, 15, 40]))
        if killing and self.world.running:
            self.random.choice(self.world.running).kill()

    @precondition(lambda self: self.world.running)
    @rule(
        file=st.sampled_from(["LATEST", "manifest.json", "lineage.json", "model.json"]),
        after=st.integers(0, 12),
    )
    def kill_just_after_a_write(self, file, after):
        self.advance_to(process := self.random.choice(self.world.running), f"/{file}")
        process.advance(after)
        process.kill()
        self.world.pass_time(200)

    @few
    @rule(rounds=st.integers(1, 3))
    def race(self, rounds):
        """Two at a time, each brought to the brink, which chance alone seldom does."""
        pick = self.random.choice
        starts = [
            lambda: self.train(pick([0, 1]), [], False, False, 0),
            lambda: self.recommend(pick(USERS), pick([[], [], USERS[:1]]), False, pick([0, 2]), 0),
            lambda: self.retry(0, pick([False, True]), False, 0),
            lambda: self.roll_back_or_accept(pick([1, 2, 3]), 0),
            lambda: self.prune(0, 0),
        ]
        for _ in range(rounds):
            for _ in range(2):
                pick(starts)()
                process = self.world.processes[-1]
                is_job = process.about["role"] == "job"
                for file in ["_summary", "model.json"] if is_job else ["~LATEST~", "~LATEST~"]:
                    if pick([True, True, False]):
                        self.advance_to(process, file)
                if is_job and pick([False, False, True]):
                    process.advance(50)
                    self.wait(200, freezing=True)
            for _ in range(200):
                pick(self.world.processes[-2:]).advance(pick([1, 1, 1, 2, 2, 5, 5, 40]))

    @rule(seconds=st.sampled_from([60, 200, 8 * 86400]), freezing=st.booleans())
    def wait(self, seconds, freezing):
        for each in self.world.running:
            each.frozen |= freezing and each.computing
            each.ever_frozen |= each.frozen
        self.world.pass_time(seconds)

    def a_finished_run(self, which):
        runs = sorted(finished_runs(self.output), key=lambda run: run["started_at"])
        return runs[-1 - which % len(runs)]["run_id"]

    def check_change(self, process, path):
        """After every single write, rename and delete."""
        self.changed = path
        assert self.world.files.get(FOREIGN) == b"mine"
        if path.startswith("out/runs/"):
            self.check_writer(process, *path.split("/", 3)[2:])
        else:
            assert not any(user in self.world.files.get(path, b"") for user in USERS)
        if run_id := published_id(self.output):
            run = Run(self.output, run_id)
            manifest = run.manifest()
            stamps = {(run.folder / part).read_json()["stamp"] for part in PARTS}
            assert not run.missing()
            assert (manifest["status"], stamps) == ("published", {manifest["stamp"]})
            if not self.serving or self.serving[0]["run_id"] != run_id:
                self.check_succession(process, manifest, events_of(run))
        assert run_id or not self.serving

    def check_writer(self, process, run_id, part):
        role = process.about["role"]
        assert run_id != "theirs"
        if role == "prune":
            self.finished.discard(run_id)
        elif run_id in self.finished:
            accepting = role == "publish" and "manifest.json" in part
            assert accepting or (
                part.startswith("_scratch") and self.changed not in self.world.files
            )
        elif role == "job" and part.startswith(PARTS):
            writer, self.writers[run_id] = self.writers.get(run_id, process), process
            assert writer is process or writer.ended or writer.ever_frozen
        if role == "job" and part == "manifest.json" and self.changed in self.world.files:
            del self.writers[run_id]
            self.check_verdict(process, Run(self.output, run_id).manifest())

    def check_verdict(self, process, manifest):
        if manifest["status"] != "archived":
            return
        self.finished.add(manifest["run_id"])
        if manifest["job"] == "train":  # newer weights get to serve
            undone = [end for at, end, _ in self.by_hand if at > process.started_at]
            assert end_of(manifest) <= max([end_of(self.serving[0]), *undone])
        elif process.about["model"] == "out":  # too late to serve, but not lost
            self.owed.update(process.about["events"])

    def check_succession(self, process, manifest, events):
        assert not {user for _, user in events} & self.forgotten
        self.finished.add(manifest["run_id"])
        (before, had), self.serving = self.serving or (manifest, set()), (manifest, events)
        if process.about["role"] == "publish":
            forward = end_of(manifest) > end_of(before)
            self.owed = self.owed | had if forward else set()
            self.by_hand.append((process.now(), end_of(before), end_of(manifest)))
            return
        if manifest["job"] == "recommend":
            assert manifest["trained"]["weights"] == before["trained"]["weights"]
        else:
            assert end_of(manifest) >= end_of(before)
            undone = (end for at, end, to in self.by_hand if at > process.began_at and to < end)
            assert all(end_of(manifest) > end for end in undone)
        if process.about["model"] == "out":
            assert manifest["from_run"] == before["run_id"]
        due = {(h, u) for h, u in had | self.owed if h >= end_of(manifest)}
        assert {(h, u) for h, u in due if u not in self.ever_forgotten} <= events
        self.owed = set()

    def teardown(self):
        """However it went, the next night serves, and one prune clears up."""
        if not hasattr(self, "world"):
            return
        try:
            self.world.finish()
            self.train(back=0, forget=[], collapses=False, stops=False, steps=0)
            self.world.finish()
            assert end_of(self.serving[0]) == self.hour
            self.world.pass_time(8 * 86400)
            self.prune(keep=0, steps=0)
            self.world.finish()
            left = {path.split("/")[2] for path in self.world.files if path.endswith("/events")}
            assert left == {self.serving[0]["run_id"]}
        finally:
            self.world.kill_all()


TestSchedule = Schedule.TestCase
# Shrinking a failure takes minutes, as each try starts threads.
TestSchedule.settings = settings(max_examples=100, stateful_step_count=25, phases=[Phase.generate])
