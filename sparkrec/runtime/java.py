"""Finds the Java that Spark will use. Needs only the standard library, so `make` runs it too."""

import os
import re
import shutil
import subprocess

from sparkrec.runtime.errors import InputError

OLDEST = 17
HOW = "Install it (apt install openjdk-17-jre-headless, or brew install openjdk@17)"


def check_java() -> int:
    """Java's major version, if Spark can run on it."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{home}/bin/java" if home else "java")
    if not java:
        where = f"JAVA_HOME={home} has none" if home else "none is on the PATH"
        raise InputError(f"Spark needs Java {OLDEST}, and {where}. {HOW}.")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    found = re.search(r'version "(\d+)', banner)
    if not found or int(found[1]) < OLDEST:
        raise InputError(f"Spark needs Java {OLDEST}, and {java} is not that recent. {HOW}.")
    return int(found[1])
