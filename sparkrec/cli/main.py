"""The `sparkrec` command, which the scripts in jobs/ also call."""

import argparse
import sys
import textwrap
import traceback
from collections.abc import Sequence

from sparkrec.cli.arguments import build_parser
from sparkrec.runtime.credentials import without_credentials
from sparkrec.runtime.errors import ClusterError, InputError

CRASH, BAD_INPUT = 1, 2


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        return _run(arguments)
    except (InputError, ClusterError) as error:
        _complain("error: " + textwrap.indent(str(error), " " * 7).lstrip())
        return BAD_INPUT if isinstance(error, InputError) else CRASH
    except Exception:
        _complain(traceback.format_exc())
        return CRASH


def _complain(text: str) -> None:
    print(without_credentials(text), file=sys.stderr)


def _run(arguments: argparse.Namespace) -> int:
    match arguments.command:
        case "train" | "recommend":
            from sparkrec.cli.job import run_job

            return run_job(arguments)
        case "runs" | "publish" | "prune" | "unforget":
            from sparkrec.cli.upkeep import prune, publish, runs, unforget

            {"runs": runs, "publish": publish, "prune": prune, "unforget": unforget}[
                arguments.command
            ](arguments)
        case "evaluate" | "reproduce" | "generate":
            from sparkrec.cli.evaluate import evaluate, generate, reproduce

            {"evaluate": evaluate, "reproduce": reproduce, "generate": generate}[arguments.command](
                arguments
            )
        case "show":
            from sparkrec.cli.show import show

            show(arguments.output, arguments.user)
        case "demo":
            from sparkrec.cli.demo import demo

            demo(arguments.folder)
        case "doctor":
            from sparkrec.cli.doctor import doctor

            return 0 if doctor() else BAD_INPUT
        case "build-horovod":
            from sparkrec.training.horovod_build import install_horovod

            print("Building Horovod. The first time takes a few minutes.", flush=True)
            print(f"Installed {install_horovod(arguments.nccl)}")
    return 0
