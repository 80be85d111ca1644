"""API keys."""

import hashlib
import hmac
from collections.abc import Mapping, Sequence

from tercet.errors import UnauthenticatedError


class KeyRing:
    """The keys that a server accepts. With none, it accepts everyone."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._digests = [_digest(key) for key in keys]

    def identify(self, headers: Mapping[str, str]) -> str:
        """Name the caller by a hash of its key, or by "" when no key is needed.

        Raises:
            UnauthenticatedError: The key is missing or wrong.
        """
        if not self._digests:
            return ""
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthenticatedError(
                'This server needs an API key, sent as "authorization: Bearer KEY".'
            )
        # Digests of one length, all compared, so that the time taken says nothing about a key.
        presented = _digest(key.strip())
        if not sum(hmac.compare_digest(presented, known) for known in self._digests):
            raise UnauthenticatedError("The API key is not one that this server accepts.")
        return presented


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
