"""A set of users to forget, as salted hashes of their ids."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

HASH_DIGITS = 32
WHOLE_NUMBER = r"^(-?[0-9]+)\.0+$"  # as pandas writes a column of ids that has a null in it


@dataclass(frozen=True)
class Forgotten:
    """Ids are taken as UTF-8 text, with no spaces around and 12.0 as 12, whatever their type."""

    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    hashes: frozenset[str] = frozenset()
    revision: str | None = None  # changes whenever someone is added

    def by_hash(self, ids: Iterable[bytes]) -> dict[str, bytes]:
        salt, whole = self.salt.encode(), re.compile(WHOLE_NUMBER.encode())
        spelled = (each.strip(b" ") for each in ids)
        plain = (found[1] if (found := whole.match(each)) else each for each in spelled)
        return {hashlib.sha256(salt + each).hexdigest()[:HASH_DIGITS]: each for each in plain}

    def hashed(self, ids: Iterable[bytes]) -> frozenset[str]:
        return frozenset(self.by_hash(ids))

    def adding(self, ids: Iterable[bytes]) -> "Forgotten":
        hashes = self.hashes | self.hashed(ids)
        return self if hashes == self.hashes else Forgotten(self.salt, hashes, secrets.token_hex(8))

    def without(self, ids: Iterable[bytes]) -> "Forgotten":
        hashes = self.hashes - self.hashed(ids)
        return replace(self, hashes=hashes, revision=self.revision if hashes else None)
