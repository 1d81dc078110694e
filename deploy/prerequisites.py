"""Says in one line what `make` needs and this machine lacks. It runs on any Python 3."""

import sys
from importlib.util import find_spec
from pathlib import Path

if sys.version_info < (3, 15):
    sys.exit("Install Python 3.15 or later, and name it: make PYTHON=python3.15")
if not find_spec("ensurepip"):
    sys.exit("Install Python's venv module: apt install python3-venv")

sys.path.insert(0, str(Path(__file__).parent.parent))
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.java import check_java

try:
    check_java()
except InputError as error:
    sys.exit(str(error))
