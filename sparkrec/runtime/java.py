"""Finds the Java that Spark will use. Needs only the standard library, so `make` runs it too."""

import os
import re
import shutil
import subprocess

from sparkrec.runtime.errors import InputError

OLDEST = 25
HOW = "Install it (apt install openjdk-25-jre-headless, or brew install openjdk@25)"


def check_java() -> int:
    """The major version, for a Spark that we start. Under spark-submit, the cluster chooses."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{home}/bin/java" if home else "java")
    if not java:
        where = f"JAVA_HOME={home} has none" if home else "none is on the PATH"
        raise InputError(f"sparkrec needs Java {OLDEST}, and {where}. {HOW}.")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    found = re.search(r'version "(\d+)', banner)
    if not found or int(found[1]) < OLDEST:
        raise InputError(f"sparkrec needs Java {OLDEST}, and {java} is not that recent. {HOW}.")
    return int(found[1])
