"""Socket binding and Host header validation for the dashboard and the HTTP service."""

import socket
from ipaddress import ip_address

from ..corpora.errors import InputError


def open_listener(host: str, port: int, *, reported_port: int | None = None) -> socket.socket:
    """Return a TCP socket that listens on `host`, an IPv4 or IPv6 address or a name. `port=0` takes any free port.

    A failure raises InputError. Its message names `reported_port`, if set, instead of `port`.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {reported_port or port}: {error.strerror}. Choose another --host or --port."
        ) from error


def get_allowed_hosts(host: str) -> list[str]:
    """Return the Host header values that a server bound to `host` accepts: loopback names on loopback, else `*`.

    The restriction prevents DNS rebinding, in which a web page reaches a local server through its own domain name.
    """
    return ["localhost", "127.0.0.1", "[::1]", host] if is_loopback(host) else ["*"]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
