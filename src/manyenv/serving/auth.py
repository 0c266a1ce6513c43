"""Who may speak to the server."""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from manyenv.serving.wire import Refusal


def is_loopback(host: str | None) -> bool:
    """Without asking DNS, whose answer can change."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Authenticator:
    def __init__(self, token: str | None) -> None:
        self._digest = None if token is None else _digest(token)
        self._last_good_host = "localhost"

    def check(self, headers: Mapping[str, str]) -> None:
        if self._digest is not None:
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            if not hmac.compare_digest(_digest(token), self._digest) or scheme.lower() != "bearer":
                raise Refusal("unauthorized", "send the token as 'Authorization: Bearer TOKEN'")
            return
        # Any web page can make a browser call loopback, or point its own name there.
        if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none":
            raise Refusal("forbidden", "a server without a token takes no requests from web pages")
        host = headers.get("Host", "localhost")
        if host != self._last_good_host:
            if not is_loopback(_name_in(host)):
                raise Refusal("forbidden", "without a token, the Host header must be loopback")
            self._last_good_host = host


def _name_in(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _digest(token: str) -> bytes:
    """Digests have one length, so that comparing them does not tell the token's."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
