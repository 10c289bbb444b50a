"""TCP connections from the leader of a launch, rank 0, to each device that another launched process supervises.

They are not a gloo group, whose calls ignore signals and never notice a machine that has lost its power or network.
On these connections, the kernel's keepalive probes do.
"""

import os
import pickle
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import IPv6Address, ip_address
from multiprocessing.connection import Connection
from typing import Any

from ...corpora.errors import InputError
from .launcher import LauncherEnvironment

LOOPBACK_ADDRESS = "127.0.0.1"

_TIMEOUT_VARIABLE = "ZHNER_HOST_TIMEOUT"
_DEFAULT_TIMEOUT_SECONDS = 60
_MAX_TIMEOUT_SECONDS = 86_400
_KEEPALIVE_PROBE_COUNT = 5
# How long the processes of a launch may take to start.
_JOIN_TIMEOUT = timedelta(minutes=10)
_TOKEN_BYTES = 32


class HostLostError(Exception):
    """Another process of the launch has exited, or its machine is unreachable."""


class Link:
    """One end of a connection that carries pickles. `peer_name` names the other end in error messages."""

    def __init__(self, connected_socket: socket.socket, peer_name: str = "a starting process") -> None:
        self.peer_name = peer_name
        self.local_address = _unmap_address(connected_socket.getsockname()[0])
        _enable_keepalive(connected_socket)
        connected_socket.setblocking(True)
        self._connection = Connection(connected_socket.detach())

    def send(self, message: object) -> None:
        with self._report_loss():
            self._connection.send(message)

    def receive(self) -> Any:
        with self._report_loss():
            return self._connection.recv()

    def is_readable(self) -> bool:
        """Return whether a message has arrived, or the connection is lost."""
        return self._connection.poll()

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _report_loss(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError) as error:
            cause = getattr(error, "strerror", None) or "it has exited"
            raise HostLostError(f"lost the connection to {self.peer_name}: {cause}") from None


@dataclass(frozen=True, slots=True)
class Device:
    """Device `index` of a `machine`, which is identified by its lowest rank. The leader's own have no `link`."""

    machine: int
    index: int
    link: Link | None = None


def connect_to_followers(launcher: LauncherEnvironment) -> list[Device]:
    """On the leader, return the devices of all other ranks, in order. Blocks until those ranks have connected."""
    token, devices = secrets.token_bytes(_TOKEN_BYTES), []
    with _report_join_failure("not every process of the launch reached rank 0"), _open_listener(launcher) as listener:
        store = _open_store()
        store.set("leader", pickle.dumps((listener.getsockname()[1], token)))
        device_count = sum(int(store.get(f"device_count/{rank}")) for rank in range(1, launcher.world_size))
        while len(devices) < device_count:
            if link := _accept_link(listener, token):
                machine, index, link.peer_name = link.receive()
                devices.append(Device(machine, index, link))
    links = [device.link for device in devices if device.link]
    main_address = _select_address([link.local_address for link in links])
    for link in links:
        link.send(main_address)
    select_gloo_interface(main_address)
    return sorted(devices, key=lambda device: (device.machine, device.index))


def connect_to_leader(launcher: LauncherEnvironment, device_indices: range) -> list[Link]:
    """On a follower, return one link to the leader for each of `device_indices`."""
    host = LOOPBACK_ADDRESS if launcher.is_single_machine else os.environ["MASTER_ADDR"]
    with _report_join_failure(f"cannot reach rank 0 at {host}"):
        store = _open_store()
        port, token = pickle.loads(store.get("leader"))
        store.set(f"device_count/{launcher.rank}", str(len(device_indices)))
        links = []
        for index in device_indices:
            connected_socket = socket.create_connection((host, port), _read_timeout_seconds())
            connected_socket.sendall(token)
            links.append(link := Link(connected_socket, f"rank 0 on {host}"))
            link.send((launcher.rank - launcher.local_rank, index, f"rank {launcher.rank} on {socket.gethostname()}"))
    for link in links:
        # The main machine may reach its own name over loopback, so its followers use the address that the others did.
        select_gloo_interface(_select_address([link.local_address, link.receive()]))
    return links


def select_gloo_interface(address: str) -> None:
    """Make the workers' gloo use the network interface that has `address`, unless the user has chosen one.

    By default gloo advertises the address of the host name, which on Debian and Ubuntu is loopback.
    """
    import psutil

    for interface, entries in psutil.net_if_addrs().items():
        if sys.platform == "linux" and any(entry.address.partition("%")[0] == address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


def _select_address(addresses: list[str]) -> str:
    """Return the first of `addresses` that another machine can reach, or else the loopback address."""
    return next((address for address in addresses if not ip_address(address).is_loopback), LOOPBACK_ADDRESS)


def _unmap_address(text: str) -> str:
    """Return the IPv4 address that a dual-stack socket reports as `::ffff:a.b.c.d`, or any other without its scope."""
    address = ip_address(text.partition("%")[0])
    return str(address.ipv4_mapped or address) if isinstance(address, IPv6Address) else text


def _open_store() -> Any:
    """Return the launcher's key-value store, with a prefix that is new each time that the launcher restarts."""
    from torch.distributed import PrefixStore  # pyright: ignore[reportPrivateImportUsage]
    from torch.distributed.rendezvous import rendezvous

    store, _, _ = next(rendezvous("env://", timeout=_JOIN_TIMEOUT))
    store.set_timeout(_JOIN_TIMEOUT)
    return PrefixStore(f"zhner/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)


def _open_listener(launcher: LauncherEnvironment) -> socket.socket:
    if launcher.is_single_machine:
        listener = socket.create_server((LOOPBACK_ADDRESS, 0))
    elif socket.has_dualstack_ipv6():
        listener = socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True)
    else:
        listener = socket.create_server(("", 0))
    listener.settimeout(_read_timeout_seconds())
    return listener


def _accept_link(listener: socket.socket, token: bytes) -> Link | None:
    """Return the next connection, or None if it does not start with `token`. Nothing is unpickled before that."""
    connected_socket, _ = listener.accept()
    with connected_socket, suppress(OSError):
        connected_socket.settimeout(listener.gettimeout())
        with connected_socket.makefile("rb", buffering=0) as stream:
            received = b"".join(stream.read(1) or b"" for _ in token)
        if secrets.compare_digest(received, token):
            return Link(connected_socket)
    return None


@contextmanager
def _report_join_failure(description: str) -> Iterator[None]:
    from torch.distributed import DistError

    try:
        yield
    except (OSError, DistError) as error:
        hint = "The machines must be able to reach each other on every unprivileged TCP port"
        raise HostLostError(f"{description} ({error}). {hint}") from None


def _enable_keepalive(connected_socket: socket.socket) -> None:
    """Make the connection fail once its peer has not answered for the timeout, whether or not data is in flight."""
    timeout_seconds = _read_timeout_seconds()
    interval_seconds = max(1, timeout_seconds // (_KEEPALIVE_PROBE_COUNT + 1))
    tcp_options = {
        "TCP_NODELAY": 1,
        "TCP_KEEPIDLE": interval_seconds,
        "TCP_KEEPINTVL": interval_seconds,
        "TCP_KEEPCNT": _KEEPALIVE_PROBE_COUNT,
        "TCP_USER_TIMEOUT": 1000 * timeout_seconds,
    }
    connected_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in tcp_options.items():
        if hasattr(socket, name):  # Only Linux has them all.
            connected_socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _read_timeout_seconds() -> int:
    text = os.environ.get(_TIMEOUT_VARIABLE) or str(_DEFAULT_TIMEOUT_SECONDS)
    if not (text.isdecimal() and 1 <= int(text) <= _MAX_TIMEOUT_SECONDS):
        raise InputError(f"{_TIMEOUT_VARIABLE} must be from 1 to {_MAX_TIMEOUT_SECONDS} seconds, but is {text!r}")
    return int(text)
