"""Build Horovod's last release against the installed torch, which it predates."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

from sparkrec.runtime.errors import InputError

VERSION = "0.28.1"
SOURCE_SHA256 = "92a43f5a94c43907a56805bad15f19700c62ffc83b7ca483f9e104e229f67ef0"
CXX_STANDARDS = {"CMakeLists.txt": 17, "horovod/torch/CMakeLists.txt": 20}
BUILD_TOOLS = ("cffi", "cloudpickle", "cmake", "packaging", "pip", "pyyaml", "setuptools", "wheel")
BUILD_FLAGS = {
    "HOROVOD_WITH_PYTORCH": "1",
    "HOROVOD_WITH_GLOO": "1",
    "HOROVOD_WITHOUT_MPI": "1",
    "HOROVOD_WITHOUT_TENSORFLOW": "1",
    "HOROVOD_WITHOUT_MXNET": "1",
}


def install_horovod() -> Path:
    """Install Horovod into this environment and return its wheel, which is compiled only once."""
    _check_tools()
    folder = _cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "build.log"
    wheel = next(folder.glob("*.whl"), None) or _compile(folder, log)
    _pip(["install", "--no-deps", "--force-reinstall", str(wheel)], log)
    return wheel


def _check_tools() -> None:
    try:
        for tool in BUILD_TOOLS:
            metadata.version(tool)
    except metadata.PackageNotFoundError as missing:
        raise InputError(
            f"Building Horovod needs {missing.name}. Install sparkrec with its [horovod] extra."
        ) from None
    for program in (os.environ.get("CXX", "c++"), "make"):
        if not shutil.which(program):
            raise InputError(f"Building Horovod needs {program}: apt install build-essential")


def _cache_folder() -> Path:
    """A wheel fits one torch, one Python and one choice of GPU operations."""
    operations = os.environ.get("HOROVOD_GPU_OPERATIONS", "gloo").lower()
    python = f"{sys.implementation.cache_tag}-{platform.machine()}"
    name = f"horovod-{VERSION}-{operations}-torch-{metadata.version('torch')}-{python}"
    return Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sparkrec" / name


def _compile(folder: Path, log: Path) -> Path:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        source = _download(Path(work), log)
        for name, standard in CXX_STANDARDS.items():
            text = (source / name).read_text()
            (source / name).write_text(text.replace("_STANDARD 14)", f"_STANDARD {standard})"))
        _pip(["wheel", "--no-deps", "--no-build-isolation", "-w", work, str(source)], log)
        wheel = next(Path(work).glob("*.whl"))
        return wheel.replace(folder / wheel.name)


def _download(work: Path, log: Path) -> Path:
    """Through pip, so that the user's own index settings apply and the checksum is verified."""
    pin = work / "horovod.txt"
    pin.write_text(f"horovod=={VERSION} --hash=sha256:{SOURCE_SHA256}\n")
    _pip(["download", "--no-deps", "--no-build-isolation", "-d", str(work), "-r", str(pin)], log)
    with tarfile.open(work / f"horovod-{VERSION}.tar.gz") as archive:
        archive.extractall(work, filter="data")
    return work / f"horovod-{VERSION}"


def _pip(arguments: list[str], log: Path) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    environment = {**BUILD_FLAGS, **os.environ, "PATH": path, "MAKEFLAGS": f"-j{os.cpu_count()}"}
    with log.open("w") as output:
        finished = subprocess.run(
            [sys.executable, "-m", "pip", *arguments], env=environment, stdout=output, stderr=output
        )
    if finished.returncode:
        raise InputError(
            f"Horovod did not build (pip {arguments[0]} failed); see {log}.\n"
            "Several workers can also train without it: --set training.backend=torch"
        )
