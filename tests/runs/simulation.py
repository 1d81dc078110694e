"""Storage in memory, and processes that can be stopped or killed before any operation on it."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime

from sparkrec.runtime import renames
from sparkrec.runtime.host import Host
from sparkrec.runtime.places import Place


class Killed(BaseException):
    pass


class World:
    """Without `overwrites`, the storage is like ABFS: a new file shows while still empty, and a
    rename never replaces one."""

    def __init__(self, overwrites=True, on_change=lambda process, path: None):
        self.overwrites, self.on_change = overwrites, on_change
        self.files, self.times, self.clock = {}, {}, 1_800_000_000.0
        self.processes = []

    @property
    def running(self):
        return [each for each in self.processes if not each.ended]

    def start(self, action, **about):
        self.processes.append(process := Process(self, action, about))
        return process

    def pass_time(self, seconds):
        """Running processes renew their claims meanwhile, unless they are frozen."""
        self.clock += seconds
        for each in self.running:
            if not each.frozen:
                self.times |= {p: self.clock for p in self.files if f"~{each.process()}~" in p}

    def finish(self):
        for _ in range(2000):
            if not self.running:
                return
            for number, each in enumerate(self.running):
                each.advance(23 + number)
            self.pass_time(30)
        raise AssertionError("the processes wait for each other")

    def kill_all(self):
        for each in self.running:
            each.kill()


class Process(Host):
    """A thread that runs only while `advance` waits for it."""

    def __init__(self, world, action, about):
        self.world, self.about, self.pid = world, about, len(world.processes)
        self.ended = self.killed = self.frozen = self.ever_frozen = self.computing = False
        self.result = self.error = None
        self._steps, self._go, self._paused = 0, threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._live, args=[action], daemon=True).start()

    def advance(self, steps):
        if not self.ended:
            self._steps, self.frozen = steps, False
            self._go.release()
            self._paused.acquire()
        if isinstance(self.error, Exception) and not isinstance(
            self.error, self.about["may_raise"]
        ):
            raise self.error

    def kill(self):
        self.killed = True
        self.advance(1)

    def step(self):
        if self._steps <= 0 and not self.killed:
            self._paused.release()
            self._go.acquire()
        if self.killed:
            raise Killed
        self._steps -= 1
        self.world.clock += 0.001

    def compute(self):
        """A long stretch of work, in which the process may be frozen."""
        self._steps, self.computing = 0, True
        self.step()
        self.computing = False

    def now(self):
        return datetime.fromtimestamp(self.world.clock, UTC)

    def sleep(self, seconds):
        self._steps = 0
        self.step()

    def repeating(self, action, seconds):
        return nullcontext()

    def process(self):
        return f"{self.pid}@host@@"

    def is_running(self, process):
        return None

    def _live(self, action):
        self._go.acquire()
        try:
            self.result = action(self)
        except BaseException as error:
            self.error = error
        self.ended = True
        self._paused.release()


@dataclass(frozen=True)
class Memory(Place):
    """As `process` sees it; with None, as the test does, with no stops."""

    world: World
    process: Process | None = None
    path: str = "out"

    def __truediv__(self, name):
        return Memory(self.world, self.process, f"{self.path}/{name}")

    def __str__(self):
        return self.path

    def exists(self):
        return bool(self._under())

    def names(self):
        rests = (path[len(self.path) + 1 :] for path in self._under())
        return sorted({rest.partition("/")[0] for rest in rests if rest})

    def modified(self):
        self._step()
        return self.world.times[self.path] if self.path in self.world.files else None

    def read(self):
        folder, name = self._in_folder()
        return folder.get(name) if self.world.overwrites else renames.read(folder, name)

    def touch(self):
        self._write(b"")

    def replace(self, content):
        if self.world.overwrites:
            self._write(content)
        else:
            renames.replace(*self._in_folder(), content)

    def delete(self):
        folder, name = self._in_folder()
        folder.remove(name) if self.world.overwrites else renames.delete(folder, name)

    def has(self, name):
        return (self / name).exists()

    def get(self, name):
        self._step()
        return self.world.files.get(f"{self.path}/{name}")

    def put(self, name, content):
        (self / name)._write(b"")
        (self / name)._write(content)

    def rename(self, name, to):
        self._step()
        source, target, files = f"{self.path}/{name}", f"{self.path}/{to}", self.world.files
        assert target not in files
        files[target], self.world.times[target] = files.pop(source), self.world.times[source]
        self.world.on_change(self.process, target)

    def remove(self, name):
        for path in (self / name)._under():  # one by one, as on an object store
            self._step()
            if self.world.files.pop(path, None) is not None:
                self.world.on_change(self.process, path)

    def _write(self, content):
        self._step()
        self.world.files[self.path], self.world.times[self.path] = content, self.world.clock
        self.world.on_change(self.process, self.path)

    def _under(self):
        self._step()
        inside = f"{self.path}/"
        return [path for path in self.world.files if path.startswith(inside) or path == self.path]

    def _in_folder(self):
        folder, _, name = self.path.rpartition("/")
        return Memory(self.world, self.process, folder), name

    def _step(self):
        if self.process:
            self.process.step()
