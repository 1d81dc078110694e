"""The command line."""

import argparse
from pathlib import Path

from sparkrec import __version__

INPUTS = {
    "ratings": "user_id, item_id, rating and, optionally, timestamp",
    "trust": "truster_id, trustee_id and, optionally, weight",
    "pairs": "user_id, item_id: the ratings to predict",
    "items": "item_id, title and any columns for rules",
    "users": "user_id: who gets a list (default: everyone in the data)",
    "exclude": "user_id, item_id: never to list (repeatable)",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sparkrec", description="Top-N lists and predicted ratings, as Parquet, on Spark."
    )
    parser.add_argument("--version", action="version", version=f"sparkrec {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    train = commands.add_parser("train", help="train a model and publish its lists")
    models = train.add_subparsers(dest="kind", required=True, metavar="MODEL")
    light_ngsr = models.add_parser("light-ngsr", help="from ratings and trust")
    _add_job_arguments(light_ngsr, required="ratings")
    light_ngsr.add_argument(
        "--stop-after", choices=["prepare", "train"], help="end early; the same --run-id carries on"
    )

    recommend = commands.add_parser("recommend", help="publish fresh lists from a saved model")
    recommend.add_argument(
        "--model", required=True, metavar="RUN", help="a run folder, or an output folder"
    )
    _add_job_arguments(recommend)

    show = commands.add_parser("show", help="print a user's history and list")
    show.add_argument("output", type=Path, metavar="OUT", help="a local output or run folder")
    show.add_argument("--user", required=True, metavar="ID")

    demo = commands.add_parser("demo", help="generate a sample, train on it and show some lists")
    demo.add_argument("folder", nargs="?", type=Path, default=Path("demo"))

    commands.add_parser("doctor", help="check Java, Spark, GraphFrames, Horovod and GPUs")
    commands.add_parser("build-horovod", help="compile and install Horovod, for several workers")
    return parser


def _add_job_arguments(parser: argparse.ArgumentParser, required: str | None = None) -> None:
    inputs = parser.add_argument_group("inputs: a file, folder, glob or table:DB.NAME")
    for name, columns in INPUTS.items():
        inputs.add_argument(
            f"--{name}", action="append", required=name == required, metavar="PATH", help=columns
        )
    parser.add_argument("--output", required=True, metavar="OUT", help="the folder of runs")
    parser.add_argument("--run-id", metavar="ID", help="names the run, so that it can be resumed")
    parser.add_argument("--config", metavar="FILE.toml", help="settings")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a setting (repeatable)"
    )
