"""Who may call the service, and how often."""

import hashlib
import ipaddress
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from genbound.errors import Forbidden, InvalidInput, TooMany, Unauthorized

KEYS_VARIABLE = "GENBOUND_API_KEYS"
DEFAULT_OWNER = "default"
# A name becomes a folder of the store.
_PAIR = re.compile(r"\s*([A-Za-z0-9_][A-Za-z0-9_.@-]{0,63})\s*:\s*([!-~]+)\s*")


def _fingerprint(secret: str) -> bytes:
    """Looking a hash up takes a time that says nothing about the secret."""
    return hashlib.sha256(secret.encode()).digest()


def _owners_by_fingerprint(keys: str) -> dict[bytes, str]:
    owners: dict[bytes, str] = {}
    spellings: dict[str, str] = {}
    for position, pair in enumerate(filter(str.strip, keys.split(",")), 1):
        if not (match := _PAIR.fullmatch(pair)):
            raise InvalidInput(
                KEYS_VARIABLE,
                f"entry {position} is not name:secret; a name has letters, digits and _ . @ -, "
                "and a secret has no spaces or commas",
                code="unreadable",
            )
        name, secret = match.groups()
        if owners.setdefault(_fingerprint(secret), name) != name:
            raise InvalidInput(
                KEYS_VARIABLE, f"entry {position} repeats another name's secret", code="repeated"
            )
        # Some file systems would give such names one folder.
        if spellings.setdefault(name.lower(), name) != name:
            raise InvalidInput(
                KEYS_VARIABLE, f"entry {position} repeats a name in another case", code="repeated"
            )
    if keys.strip() and not owners:
        raise InvalidInput(
            KEYS_VARIABLE, "lists no key; give name:secret pairs, or unset it", code="required"
        )
    return owners


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach that name or address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _names_loopback(authority: str) -> bool:
    try:
        address = urlsplit(f"//{authority}")
    except ValueError:
        return False
    return address.username is None and is_loopback(address.hostname or "")


class Access:
    """Tells a request's owner from its key, or keeps a service without keys to this machine."""

    def __init__(self, keys: str, host: str) -> None:
        self._owners = _owners_by_fingerprint(keys)
        if not self._owners and not is_loopback(host):
            raise InvalidInput(
                "host",
                f"`{host}` is not a loopback address, so set {KEYS_VARIABLE} to name:secret pairs",
                code="required",
            )

    def check_site(self, headers: Mapping[bytes, bytes]) -> None:
        """Without keys, a web page open on this machine must not reach the service."""
        if self._owners:
            return
        host = headers.get(b"host", b"localhost").decode("latin-1")
        if not _names_loopback(host):
            raise Forbidden(f"without {KEYS_VARIABLE} the Host must be localhost or 127.0.0.1")
        if (origin := headers.get(b"origin")) is None:
            return
        site = origin.decode("latin-1").partition("://")[2]
        # A proxy may have changed the Host, but the browser still knows the page for our own.
        own_page = headers.get(b"sec-fetch-site") == b"same-origin" and _names_loopback(site)
        if site != host and not own_page:
            raise Forbidden("requests from another site's pages are refused; send no Origin")

    def owner(self, headers: Mapping[str, str]) -> str:
        if not self._owners:
            return DEFAULT_OWNER
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("send your API key in the header `Authorization: Bearer <secret>`")
        if owner := self._owners.get(_fingerprint(secret.strip())):
            return owner
        raise Unauthorized("the API key is not known; send the secret alone, without its name")


class RateLimit:
    """A token bucket for each owner, which holds one second's requests."""

    def __init__(self, per_second: float) -> None:
        self._rate, self._burst = per_second, max(per_second, 1)
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, owner: str) -> None:
        now = time.monotonic()
        tokens, then = self._buckets.get(owner, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._rate)
        if tokens < 1:
            raise TooMany(f"the limit is {self._rate:g} requests a second; slow down")
        self._buckets[owner] = tokens - 1, now
