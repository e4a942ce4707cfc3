"""When a client comes back, against a socket that plays the server."""

import socket
from types import SimpleNamespace

import pytest

from tests.chaos import clients
from tests.support.waiting import wait_for

HEAD = b"HTTP/1.1 200 OK\r\n\r\n"
CLOSE = b'event: pgwake.close\ndata: {"reason": "some", "retry": %s}\n\n'
HEARTBEAT = b"event: pgwake.heartbeat\ndata: {}\n\n"


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(20)
        yield listening


def client_of(listener):
    world = SimpleNamespace(servers=[SimpleNamespace(port=listener.getsockname()[1])])
    return clients.Client(0, world, since="", seed=1)


def accept(listener, answer=HEAD):
    sock, _ = listener.accept()
    sock.settimeout(20)
    with sock.makefile("rb") as request:
        while request.readline().strip():
            pass
    sock.sendall(answer)
    return sock


def test_a_client_comes_back_unless_told_not_to(listener):
    with clients.running([client := client_of(listener)]):
        accept(listener, HEAD + CLOSE % b"true").close()
        with accept(listener, HEAD + CLOSE % b"false") as sock:
            assert sock.recv(1) == b""
    assert client.record.dismissed == "some"


def test_one_that_holds_on_keeps_a_silent_connection_that_another_gives_up(listener, monkeypatch):
    monkeypatch.setattr(clients, "_SILENCE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as other:
        holding, impatient = client_of(listener), client_of(other)
        holding.hold_on()
        with clients.running([holding]), accept(listener) as kept:
            wait_for(lambda: holding.connects)
            with clients.running([impatient]), accept(other, b"") as given_up:
                assert given_up.recv(1) == b""
            kept.sendall(HEARTBEAT)
            wait_for(lambda: holding.record.heartbeats)
