"""Where and how a client connects."""

import ipaddress
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from .errors import BlasterError, positive

DEFAULT_URL = "ws://127.0.0.1:3412"
_DEFAULT_PORT = 3412
_SCHEMES = {"ws": "ws", "http": "ws", "wss": "wss", "https": "wss"}

Token = str | Callable[[], str | Awaitable[str]]


@dataclass(frozen=True)
class Options:
    """The arguments of `connect`."""

    urls: str | Sequence[str]
    user: str | None
    password: str | None = field(repr=False)
    token: Token | None = field(repr=False)
    tls: ssl.SSLContext | None
    allow_cleartext: bool
    timeout: int
    heartbeat: int
    linger: int
    max_pending: int
    on_error: Callable[[BaseException], object] | None

    def __post_init__(self) -> None:
        positive("timeout", self.timeout)
        positive("heartbeat", self.heartbeat)
        positive("max_pending", self.max_pending)

    def checked_urls(self) -> list[str]:
        texts = self.urls.split(",") if isinstance(self.urls, str) else self.urls
        if not texts:
            raise BlasterError("bad_request", "give at least one node's URL")
        urls = [_whole_url(text) for text in texts]
        secret = "token" if self.token else self.password and "password"
        for url in filter(_is_cleartext, urls):
            if secret and not self.allow_cleartext:
                remedy = "use wss://, or set allow_cleartext"
                message = f"the {secret} would travel to {url} in the clear; {remedy}"
                raise BlasterError("bad_request", message)
        return urls


def _whole_url(text: str) -> str:
    """Its errors do not repeat the text, which may hold a password."""
    if "@" in text:
        raise BlasterError("bad_request", "pass user and password as options, not in the URL")
    try:
        parts = urlsplit(text.strip())
        place = parts.netloc if parts.port else f"{parts.netloc}:{_DEFAULT_PORT}"
        url = parts._replace(scheme=_SCHEMES[parts.scheme], netloc=place).geturl()
        parse_uri(url)
    except (KeyError, ValueError, InvalidURI):
        message = "a node's URL looks like ws://HOST:PORT or wss://HOST"
        raise BlasterError("bad_request", message) from None
    return url


def _is_cleartext(url: str) -> bool:
    """Whether others on the network could read what is sent there."""
    uri = parse_uri(url)
    try:
        return not uri.secure and not ipaddress.ip_address(uri.host).is_loopback
    except ValueError:
        return uri.host != "localhost"
