"""Generates a sample, runs the job on it and shows a few lists."""

import shlex
from pathlib import Path

from sparkrec.cli.arguments import build_parser
from sparkrec.cli.job import run_job
from sparkrec.cli.sample import write_sample
from sparkrec.cli.show import show
from sparkrec.runtime.errors import InputError

MARK = ".sparkrec-demo"
SHOWN = ("viewer-001", "viewer-002", "viewer-050")  # the last only trusts


def demo(folder: Path) -> None:
    in_use = folder.exists() and (folder.is_file() or any(folder.iterdir()))
    if in_use and not (folder / MARK).exists():
        raise InputError(f"{folder} holds other files. Name a new folder: sparkrec demo FOLDER")
    pets = write_sample(folder)
    (folder / MARK).touch()
    output = folder / "out"
    command = ["train", "light-ngsr"]
    for name in ("ratings", "trust", "items"):
        command += [f"--{name}", str(folder / f"{name}.csv")]
    command += ["--output", str(output)]
    print(f"Wrote invented films and {len(pets)} viewers, each with a pet genre, to {folder}/")
    print(f"$ sparkrec {shlex.join(command)}", flush=True)
    run_job(build_parser().parse_args(command))
    print()
    for viewer in SHOWN:
        print(f"$ sparkrec show {shlex.quote(str(output))} --user {viewer}  # likes {pets[viewer]}")
        show(output, viewer)
