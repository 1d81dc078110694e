"""Generates samples, runs a job on each and shows a few lists."""

import shlex
from pathlib import Path

import pandas as pd

from sparkrec.cli.arguments import build_parser
from sparkrec.cli.job import DAEMON, run_job
from sparkrec.cli.sample import write_sample
from sparkrec.cli.sample_news import write_news
from sparkrec.cli.sample_shop import write_shop
from sparkrec.cli.show import show
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.session import job_session

MARK = ".sparkrec-demo"


def demo(folder: Path) -> None:
    in_use = folder.exists() and (folder.is_file() or any(folder.iterdir()))
    if in_use and not (folder / MARK).exists():
        raise InputError(f"{folder} holds other files. Name a new folder: sparkrec demo FOLDER")
    customers, viewers, readers = write_shop(folder), write_sample(folder), write_news(folder)
    (folder / MARK).touch()
    print(f"Wrote an invented shop, films and news to {folder}/. Each user has a pet subject.")
    with job_session("sparkrec demo", DAEMON, small=True):
        shop, first = {"events": "invoices", "items": "products"}, customers[["customer-001"]]
        _run(["--set", "lists.repeats=true"], folder, shop, "shop", first)
        print(f"$ sparkrec show {shlex.quote(str(folder / 'shop'))} --item sku-001")
        show(folder / "shop", item="sku-001")
        films = {"ratings": "ratings", "trust": "trust", "items": "items"}
        # The second viewer only trusts.
        _run(["light-ngsr"], folder, films, "out", viewers[["viewer-001", "viewer-050"]])
        news = {"clicks": "clicks", "items": "articles"}
        _run(["dlrasn"], folder, news, "news", readers[["reader-0001"]])


def _run(
    words: list[str], folder: Path, inputs: dict[str, str], name: str, pets: pd.Series
) -> None:
    command, output = ["train", *words], folder / name
    for option, file in inputs.items():
        command += [f"--{option}", str(folder / f"{file}.csv")]
    command += ["--output", str(output), "--set", "report.sample_users=3"]
    print(f"\n$ sparkrec {shlex.join(command)}", flush=True)
    run_job(build_parser().parse_args(command))
    print()
    for user, pet in pets.items():
        print(f"$ sparkrec show {shlex.quote(str(output))} --user {user}  # likes {pet}")
        show(output, str(user))
