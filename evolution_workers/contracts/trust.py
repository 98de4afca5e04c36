"""Which servers a workspace's file may name. The file may have come with a cloned repository."""

import re
from collections.abc import Collection
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import parse_qsl

TRUST_VARIABLE = "EVOLVE_TRUSTED_HOSTS"
URL_SETTINGS = ("base_url", "server_url", "redis_url", "database_url", "webhook_url")

# Narrower than any of the libraries that will parse the URL, so that all find the same host.
_PLAIN_URL = re.compile(
    r"[a-z+]+://(?:[\w.~%!$&'()*+=:-]*@)?(?P<host>[\w.-]*|\[[\da-f:]+\])(?::(?P<port>\d+))?"
    r"(?:/[^\s@;#?\\]*)?(?:\?(?P<query>[^\s@;#\\]*))?",
    re.ASCII | re.IGNORECASE,
)
_OTHER_HOST = {"host", "hostaddr", "service", "dbname", "conninfo"}  # in a query, these win
_HARMLESS = {
    "base_url": ("https://api.openai.com/", "https://api.anthropic.com/"),
    "database_url": ("sqlite:///",),
}
_LOCAL_NAME = re.compile(r"[a-z][\w-]*|[\w.-]+\.(localhost|local|internal)")
_LOOPBACK = ("127.0.0.0/8", "0.0.0.0/32", "::1/128")
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")


class Server(NamedTuple):
    host: str
    port: str

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    def is_among(self, trusted: Collection[str]) -> bool:
        return any(name.lower() in (self.host, str(self)) for name in trusted if name)

    @property
    def is_this_machine(self) -> bool:
        return self.host in ("", "localhost") or self._is_in(_LOOPBACK)

    @property
    def is_local(self) -> bool:
        """On this machine or its private network, where a stranger cannot listen."""
        return (
            self.is_this_machine or self._is_in(_PRIVATE) or bool(_LOCAL_NAME.fullmatch(self.host))
        )

    def _is_in(self, networks: Collection[str]) -> bool:
        try:
            address = ip_address(self.host.strip("[]"))
        except ValueError:
            return False
        return any(address in ip_network(network) for network in networks)


def server_of(url: str) -> Server | None:
    """None if the URL could be read in more than one way."""
    found = _PLAIN_URL.fullmatch(url)
    if not found or _OTHER_HOST & {key.lower() for key, _ in parse_qsl(found["query"] or "")}:
        return None
    return Server(found["host"].lower(), found["port"] or "")


def objection(setting: str, url: str, trusted: Collection[str], gets_token: bool) -> str:
    """Why the file may not give this URL, or nothing. `gets_token`: one that it does not hold."""
    if f"{url}/".startswith(_HARMLESS.get(setting, ())):
        return ""
    variable = f"EVOLVE_{setting.upper()}"
    if (server := server_of(url)) is None:
        return f"the host in {setting} is not plain; move the URL to {variable}"
    if server.is_among(trusted) or (server.is_local and not gets_token):
        return ""
    sent = "your token" if gets_token else "your data"
    return (
        f"{setting} would send {sent} to {server}, and this file could be anyone's. If you trust "
        f"that server, set {TRUST_VARIABLE}={server} or move the URL to {variable}"
    )
