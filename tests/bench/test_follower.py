"""The leader's calls to its followers, over loopback connections within this process."""

import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import wait

import pytest

from zhner.bench.launch import links
from zhner.bench.launch.follower import PeerCalls, call_follower, serve_leader, shut_down_follower
from zhner.bench.launch.links import HostLostError, Link
from zhner.bench.launch.supervisor import PeerError
from zhner.bench.training.job import RunError
from zhner.corpora.errors import InputError


def raise_error(error, *_):
    raise error


def wait_for_abort(link, _):
    wait([link])
    raise PeerError("another process failed")


def return_seven(*_):
    return 7


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture
def link(listener):
    """The leader's link to a follower that a thread serves."""
    follower_link = Link(socket.create_connection(listener.getsockname()), "rank 0")
    leader_link = Link(listener.accept()[0], "rank 1")
    with ThreadPoolExecutor(1) as pool:
        follower = pool.submit(serve_leader, [follower_link])
        yield leader_link
        shut_down_follower(leader_link, is_complete=True)
        follower.result()
    follower_link.close()


def test_peer_calls_report_the_rank_that_failed_and_not_the_rank_that_lost_it(link):
    peers = PeerCalls([(link, partial(raise_error, RunError("out of memory")))])
    with pytest.raises(RunError, match=r"^rank 1: out of memory$"):
        peers.finish(PeerError("Connection closed by peer"))
    assert call_follower(link, return_seven) == 7


def test_peer_calls_abort_the_other_ranks_when_the_leader_fails(link):
    peers = PeerCalls([(link, wait_for_abort)])
    assert not peers.has_failed()
    with pytest.raises(RunError, match=r"^the disk is full$"):
        peers.finish(RunError("the disk is full"))
    assert call_follower(link, return_seven) == 7


def test_call_follower_names_the_rank_that_cannot_use_its_gpu(link):
    with pytest.raises(InputError, match=r"^rank 1: the driver is too old$"):
        call_follower(link, partial(raise_error, InputError("the driver is too old")))


def test_call_follower_treats_a_stopped_rank_as_lost(link):
    with pytest.raises(HostLostError, match="rank 1 was stopped"):
        call_follower(link, partial(raise_error, KeyboardInterrupt()))


@pytest.mark.parametrize("sent_bytes", [b"", b"tok", b"other"])
def test_accept_link_ignores_a_connection_without_the_token(listener, sent_bytes):
    with socket.create_connection(listener.getsockname()) as client:
        client.sendall(sent_bytes)
    assert links._accept_link(listener, b"token") is None
