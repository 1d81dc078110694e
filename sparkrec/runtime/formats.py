"""What all that is stored has in common: a format version, and the file that publishes it."""

import re
from typing import Any

from sparkrec.runtime.errors import InputError
from sparkrec.runtime.places import Place

FORMAT_VERSION = 3
LATEST = "LATEST"
SCRATCH = "_scratch"
STAGE_SUMMARY = "_summary"  # written last, so it marks a stored stage as whole
MODEL_FOLDER, MODEL_INDEX = "model", "model.json"


def check_format(index: dict[str, Any], place: Place) -> dict[str, Any]:
    if index["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{place} has format {index['format_version']}, and this sparkrec reads up to "
            f"{FORMAT_VERSION}. Upgrade sparkrec."
        )
    return index


def published_id(output: Place) -> str | None:
    if (content := (output / LATEST).read()) is None:
        return None
    run_id = content.decode(errors="replace").strip()
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", run_id):
        raise InputError(f"{output / LATEST} names no run. Mend it: sparkrec publish {output} ID")
    return run_id
