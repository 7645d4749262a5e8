"""The sockets are real, and a pool leaves nothing behind."""

import gc
import resource
import socket
import threading
from collections import Counter

import psutil
import pytest
import trio
from small_pools import fault, jobs, scenario

from poolemu.emulator import messages
from poolemu.emulator.daemons.collector import Collector
from poolemu.emulator.errors import EmulatorError
from poolemu.emulator.world.transport import Frame, LoopbackTransport
from poolemu.properties.running.player import open_player, play


def test_every_message_is_read_from_a_tcp_socket_on_loopback(monkeypatch):
    read, decoded, addresses = [], [], set()
    recv, decode = socket.socket.recv, messages.decode

    def spy(self, *args):
        data = recv(self, *args)
        if self.family == socket.AF_INET:
            read.append(data)
            addresses.update((self.getsockname()[0], self.getpeername()[0]))
        return data

    monkeypatch.setattr(socket.socket, "recv", spy)
    monkeypatch.setattr(messages, "decode", lambda frame: decode(decoded.append(frame) or frame))
    outcome = play(scenario(program={"stdout": "x" * 100_000}))
    assert len(decoded) == outcome.pool.network.delivered > 30
    stream = b"".join(read)
    assert all(stream.count(frame) >= count for frame, count in Counter(decoded).items())
    assert addresses == {"127.0.0.1"}


def test_what_is_changed_in_the_socket_is_what_arrives(monkeypatch):
    sendall = socket.socket.sendall
    monkeypatch.setattr(
        socket.socket, "sendall", lambda self, data: sendall(self, data.replace(b"\x04done", b"\x04gone"))
    )
    assert [violation.property for violation in play(scenario()).violations] == ["output-returned"]
    assert play(scenario(), "memory").violations == []


def test_a_thousand_pools_leak_no_descriptor_thread_or_port():
    closing = scenario(fault(0, "socket-close", message="NEW_CLUSTER_REPLY"), until=1)
    process = psutil.Process()

    def held():
        return process.num_fds(), threading.active_count(), process.net_connections()

    play(closing)
    gc.collect()
    before = held()
    gc.disable()  # a socket that only the collector closes has leaked
    try:
        for _ in range(1000):
            play(closing)
        assert held() == before
    finally:
        gc.enable()


def test_a_closed_pool_leaves_no_port_waiting():
    transport = LoopbackTransport()
    ports = {end.getsockname()[1] for end in transport.wire()}
    transport.carry([Frame(b"frame")])
    transport.close()
    assert not [
        found
        for found in psutil.net_connections("tcp4")
        if found.raddr and {found.laddr.port, found.raddr.port} == ports
    ]


def test_a_connection_that_the_pool_did_not_open_is_dropped():
    transport = LoopbackTransport()
    with socket.create_connection(transport.wire()[0].getpeername()) as stranger:
        transport.sever()
        transport.carry(frames := [Frame(b"one"), Frame(b"other")])
        assert frames == [Frame(b"one", carried=True), Frame(b"other", carried=True)]
        assert stranger.recv(1) == b""
    transport.close()


def test_a_pool_may_have_more_connections_than_the_process_has_descriptors():
    wide = scenario(job=jobs(60), nodes=({"cpus": 60, "memory": 60 * 128, "disk": 2**30},), until=30)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    low = psutil.Process().num_fds() + 40
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (low, limits[1]))
        assert play(wide).digest == play(wide, "memory").digest
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


async def test_each_daemon_is_a_trio_task():
    running = scenario()
    async with open_player(running) as player:
        await player.play(running.steps[0])
        await player.advance(50)
        names = {
            task.name
            for nursery in trio.lowlevel.current_task().child_nurseries
            for task in nursery.child_tasks
        }
    assert names == {"master", "collector", "negotiator", "schedd", "shadow", "startd", "starter"}


def test_an_exception_in_a_daemon_ends_the_run(monkeypatch):
    monkeypatch.setattr(Collector, "_update_schedd", lambda *_: 1 / 0)
    with pytest.raises(EmulatorError, match=r"ZeroDivisionError.* in the collector on cm"):
        play(scenario())
