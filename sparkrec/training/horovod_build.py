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
# A file, a piece of it, and what today's torch and compilers need in its place.
PATCHES = (
    ("CMakeLists.txt", "_STANDARD 14)", "_STANDARD 17)"),
    ("horovod/torch/CMakeLists.txt", "_STANDARD 14)", "_STANDARD 20)"),
    (
        "third_party/flatbuffers/include/flatbuffers/stl_emulation.h",
        "const size_type count_;",
        "size_type count_;",
    ),
)
BUILD_TOOLS = ("cffi", "cloudpickle", "cmake", "packaging", "pip", "pyyaml", "setuptools", "wheel")
NCCL_TOOLS = ("nvidia-cuda-nvcc", "nvidia-nccl-cu13")
LOG = "build.log"
BUILD_FLAGS = {
    "HOROVOD_WITH_PYTORCH": "1",
    "HOROVOD_WITH_GLOO": "1",
    "HOROVOD_WITHOUT_MPI": "1",
    "HOROVOD_WITHOUT_TENSORFLOW": "1",
    "HOROVOD_WITHOUT_MXNET": "1",
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # its bundled libraries name one that CMake 4 refuses
}


def install_horovod(nccl: bool = False) -> Path:
    """Install Horovod into this environment and return its wheel, which is compiled only once."""
    wheel = horovod_wheel(nccl)
    _pip(["install", "--no-deps", "--force-reinstall", str(wheel)], wheel.with_name(LOG))
    return wheel


def horovod_wheel(nccl: bool) -> Path:
    _check_tools(NCCL_TOOLS if nccl else ())
    folder = _cache_folder("nccl" if nccl else os.environ.get("HOROVOD_GPU_OPERATIONS", "gloo"))
    folder.mkdir(parents=True, exist_ok=True)
    return next(folder.glob("*.whl"), None) or _compile(folder, folder / LOG, nccl)


def _check_tools(more: tuple[str, ...]) -> None:
    try:
        for tool in (*BUILD_TOOLS, *more):
            metadata.version(tool)
    except metadata.PackageNotFoundError as missing:
        extra = "horovod,nccl" if more else "horovod"
        raise InputError(
            f"Building Horovod needs {missing.name}. Install sparkrec with its [{extra}] extra."
        ) from None
    for program in (os.environ.get("CXX", "c++"), "make"):
        if not shutil.which(program):
            raise InputError(f"Building Horovod needs {program}: apt install build-essential")


def _cache_folder(operations: str) -> Path:
    """A wheel fits one torch, one Python and one choice of GPU operations."""
    python = f"{sys.implementation.cache_tag}-{platform.machine()}"
    name = f"horovod-{VERSION}-{operations.lower()}-torch-{metadata.version('torch')}-{python}"
    return Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sparkrec" / name


def _compile(folder: Path, log: Path, nccl: bool) -> Path:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        source = _download(Path(work), log)
        for name, old, new in PATCHES:
            (source / name).write_text((source / name).read_text().replace(old, new))
        flags = _nccl_flags(Path(work)) if nccl else {}
        _pip(["wheel", "--no-deps", "--no-build-isolation", "-w", work, str(source)], log, flags)
        wheel = next(Path(work).glob("*.whl"))
        return wheel.replace(folder / wheel.name)


def _nccl_flags(work: Path) -> dict[str, str]:
    """CMake wants unversioned names for the libraries, which NVIDIA's wheels lack."""
    wheels, home = Path(sysconfig.get_path("platlib"), "nvidia"), work / "cuda"
    for part in ("cu13", "nccl"):
        shutil.copytree(wheels / part, home, copy_function=_link, dirs_exist_ok=True)
    for library in list(home.glob("lib/*.so.*")):
        _link(library, library.with_name(f"{library.name.partition('.so')[0]}.so"))
    (home / "lib64").symlink_to("lib")
    return {
        "HOROVOD_GPU_OPERATIONS": "NCCL",
        "HOROVOD_NCCL_LINK": "SHARED",
        "CUDA_HOME": str(home),  # without which torch says that it has no CUDA
        "HOROVOD_CUDA_HOME": str(home),
        "HOROVOD_NCCL_HOME": str(home),
    }


def _link(target: str | Path, name: str | Path) -> None:
    if not Path(name).exists():
        Path(name).symlink_to(target)


def _download(work: Path, log: Path) -> Path:
    """Through pip, so that the user's own index settings apply and the checksum is verified."""
    pin = work / "horovod.txt"
    pin.write_text(f"horovod=={VERSION} --hash=sha256:{SOURCE_SHA256}\n")
    _pip(["download", "--no-deps", "--no-build-isolation", "-d", str(work), "-r", str(pin)], log)
    with tarfile.open(work / f"horovod-{VERSION}.tar.gz") as archive:
        archive.extractall(work, filter="data")
    return work / f"horovod-{VERSION}"


def _pip(arguments: list[str], log: Path, flags: dict[str, str] | None = None) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    environment = {
        **BUILD_FLAGS,
        **(flags or {}),
        **os.environ,
        "PATH": path,
        # Its sources count on other headers to bring these, which libstdc++'s no longer do.
        "CXXFLAGS": f"-include cstdint -include string {os.environ.get('CXXFLAGS', '')}",
        "MAKEFLAGS": f"-j{os.cpu_count()}",
    }
    with log.open("w") as output:
        finished = subprocess.run(
            [sys.executable, "-m", "pip", *arguments], env=environment, stdout=output, stderr=output
        )
    if finished.returncode:
        raise InputError(
            f"Horovod did not build (pip {arguments[0]} failed); see {log}.\n"
            "Several workers can also train without it: --set training.backend=torch"
        )
