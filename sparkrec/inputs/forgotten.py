"""A set of users to forget, as salted hashes of their ids."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

HASH_DIGITS = 32


@dataclass(frozen=True)
class Forgotten:
    """Ids are taken as UTF-8 text with no spaces around, so their type in a file is no matter."""

    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    hashes: frozenset[str] = frozenset()
    revision: str | None = None  # changes whenever someone is added

    def hashed(self, ids: Iterable[bytes]) -> frozenset[str]:
        salt = self.salt.encode()
        return frozenset(
            hashlib.sha256(salt + each.strip(b" ")).hexdigest()[:HASH_DIGITS] for each in ids
        )

    def adding(self, ids: Iterable[bytes]) -> "Forgotten":
        hashes = self.hashes | self.hashed(ids)
        return self if hashes == self.hashes else Forgotten(self.salt, hashes, secrets.token_hex(8))

    def without(self, ids: Iterable[bytes]) -> "Forgotten":
        hashes = self.hashes - self.hashed(ids)
        return replace(self, hashes=hashes, revision=self.revision if hashes else None)
