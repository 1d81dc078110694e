"""What the checks of an input found, in words."""

from collections.abc import Iterator, Mapping
from typing import Any


def findings(name: str, report: Mapping[str, Any]) -> Iterator[str]:
    """`report` is the input's entry in a manifest."""
    shares = [
        f"{found['known']:,} of {found['ids']:,} {role.removesuffix('_id')}s ({found['share']:.0%})"
        for role, found in report.get("overlap", {}).items()
        if found["ids"]
    ]
    if shares:
        yield f"{name}: {' and '.join(shares)} are already known"
    if strays := report.get("strays"):
        yield f"{name}: {strays:,} far from the others, and counted as the end of the scale"
    for options in report.get("options", ()):
        for column, count in options.get("odd_cells", {}).items():
            yield f"{name}: {count:,} odd cell(s) in {column}, read as empty"
