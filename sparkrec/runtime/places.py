"""The small files of an output folder. On a local disk they can be reached without Spark."""

import json
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sparkrec.runtime.errors import InputError


class Place(ABC):
    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """Of what a folder holds."""

    @abstractmethod
    def modified(self) -> float | None:
        """In Unix seconds, by the storage's own clock; None if there is no such file."""

    @abstractmethod
    def read(self) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def touch(self) -> None:
        """Make an empty file, or raise OSError."""

    @abstractmethod
    def replace(self, content: bytes) -> None:
        """`read` gives the old content or the new, never a mix and never a missing file."""

    @abstractmethod
    def delete(self) -> None: ...

    def read_json(self) -> Any:
        """None if there is no such file."""
        content = self.read()
        try:
            return None if content is None else json.loads(content)
        except ValueError as error:
            raise InputError(f"{self} is damaged: {error}") from None

    def write_json(self, content: Any) -> None:
        self.replace((json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode())


def draft_name(name: str) -> str:
    """Readers of tables skip names that start with a dot."""
    return f".{name}.{uuid.uuid4().hex}.tmp"


def is_draft(name: str) -> bool:
    return bool(re.fullmatch(r"\..+\.[0-9a-f]{32}\.tmp", name))


@dataclass(frozen=True)
class LocalPlace(Place):
    path: Path

    def __truediv__(self, name: str) -> "LocalPlace":
        return LocalPlace(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists()

    def names(self) -> list[str]:
        try:
            return sorted(each.name for each in self.path.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return []

    def modified(self) -> float | None:
        try:
            return self.path.stat().st_mtime
        except FileNotFoundError:
            return None

    def read(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def touch(self) -> None:
        self.path.touch()

    def replace(self, content: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name(draft_name(self.path.name))
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)
