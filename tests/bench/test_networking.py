import pytest

from zhner.bench.networking import get_allowed_hosts, open_listener
from zhner.corpora import InputError


def test_open_listener_reports_host_and_port_in_use():
    with open_listener("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(InputError, match=rf"cannot listen on 127\.0\.0\.1, port {port}: "):
            open_listener("127.0.0.1", port)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.0.0.2", "::1"])
def test_allowed_hosts_on_loopback_are_loopback_names(host):
    assert set(get_allowed_hosts(host)) == {"localhost", "127.0.0.1", "[::1]", host}


@pytest.mark.parametrize("host", ["0.0.0.0", "192.0.2.1", "server.example"])
def test_allowed_hosts_on_other_addresses_are_unrestricted(host):
    assert get_allowed_hosts(host) == ["*"]
