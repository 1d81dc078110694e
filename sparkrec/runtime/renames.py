"""Replaces a file where nothing overwrites one in a single step, as on ABFS.

Its connector promises atomic renames and deletes, but a rename refuses to overwrite, and a file
that is created anew shows while it is still empty. So the new content is made whole under a second
name, NAME.next, which stands in between the delete and the rename. One writer at a time.
"""

from typing import Protocol

from sparkrec.runtime.places import draft_name

NEXT = ".next"


class Folder(Protocol):
    def has(self, name: str) -> bool: ...

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, content: bytes) -> None: ...

    def rename(self, name: str, to: str) -> None: ...

    def remove(self, name: str) -> None: ...


def read(folder: Folder, name: str) -> bytes | None:
    # The name comes twice, as a rename may fall between two looks. Two writers cannot, unless the
    # reader stalls; so whatever decides on the content reads it under the writers' lock.
    found = map(folder.get, (name, name + NEXT, name))
    return next((content for content in found if content is not None), None)


def replace(folder: Folder, name: str, content: bytes) -> None:
    draft, successor = draft_name(name), name + NEXT
    folder.put(draft, content)
    if folder.has(successor):  # the last writer was cut off
        if folder.has(name):
            folder.remove(successor)
        else:
            folder.rename(successor, name)
    if folder.has(name):
        folder.rename(draft, successor)
        folder.remove(name)
        draft = successor
    folder.rename(draft, name)


def delete(folder: Folder, name: str) -> None:
    folder.remove(name + NEXT)
    folder.remove(name)
