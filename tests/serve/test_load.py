"""Clients that stall, and more requests than a worker can take."""

import asyncio
import contextlib
import json
import socket
import sys
from collections import Counter

import pytest
import uvicorn

from deepcross._data.synthetic import ad_log
from deepcross._serve import app, connections

BODY = json.dumps({"rows": ad_log(2, seed=1).to_pylist()}).encode()
HEALTH = b"GET /v2/health/live HTTP/1.1\r\n\r\n"
HALF_A_REQUEST = b"POST /predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY[:-1])


@pytest.fixture
def routes(exported, tmp_path):
    options = app.Options(
        exported, "ads", token="", threads=1, allow_schema_change=False, shared_folder=tmp_path
    )
    return app.Service(options).app()


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("loop", ["installed", "asyncio"])
def test_more_stalled_connections_than_descriptors_starve_nobody(serving, exported, tmp_path, loop):
    import resource

    (tmp_path / "uvloop.py").write_text("raise ImportError")
    environment = {"PYTHONPATH": ":".join([str(tmp_path), *sys.path])} if loop == "asyncio" else {}
    with serving(exported, **environment) as server, contextlib.ExitStack() as stack:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (256, 256))
        for start in [b"", b"GET /v2 HTTP/1.1\r\nHo", HALF_A_REQUEST]:
            for _ in range(270):
                stalled = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
                stalled.sendall(start)
            assert server.ask("/v2/health/ready")[0] == server.ask("/predict", BODY)[0] == 200
        stack.close()
        server.process.terminate()
        assert server.process.stderr.read() == ""


def test_idle_connections_are_closed_and_a_request_under_way_is_not(routes, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.3)
    config = uvicorn.Config(
        routes, http=connections.Connection, ws="none", log_config=None, timeout_keep_alive=600
    )
    server = uvicorn.Server(config)

    async def talk(address):
        async def connect(start):
            reader, writer = await asyncio.open_connection(*address)
            writer.write(start)
            return reader, writer

        slow_reader, slow_writer = await connect(HALF_A_REQUEST)
        idle = [await connect(start) for start in (b"", b"GET /v", HEALTH + b"GET /v")]
        replies = [await reader.read() for reader, _ in idle]  # Each reads until it is closed.
        slow_writer.write(BODY[-1:])
        replies.append(await slow_reader.read())
        for _, writer in [*idle, (slow_reader, slow_writer)]:
            writer.close()
        return [reply[:12] for reply in replies]

    async def main():
        listener = socket.create_server(("127.0.0.1", 0))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            return await asyncio.wait_for(talk(listener.getsockname()), 30)
        finally:
            server.should_exit = True
            await serving

    assert asyncio.run(main()) == [b"", b"", b"HTTP/1.1 200", b"HTTP/1.1 200"]


async def post(routes, body, *, stalls=False):
    """Call /predict with no socket, and return the status."""
    messages, replies = asyncio.Queue(), asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": body, "more_body": stalls})
    scope = {"type": "http", "method": "POST", "path": "/predict", "headers": []}
    await routes(scope, messages.get, replies.put)
    return replies.get_nowait()["status"]


def test_overload_is_refused_and_passes(routes):
    async def main():
        burst = [post(routes, b'{"rows": []}') for _ in range(app.MAX_WAITING_REQUESTS + 5)]
        return Counter(await asyncio.gather(*burst)), await post(routes, BODY)

    assert asyncio.run(main()) == ({200: app.MAX_WAITING_REQUESTS, 503: 5}, 200)


def test_stalled_bodies_shut_out_only_large_requests(routes):
    async def main():
        bodies = [b" " * (8 << 20)] * 8 + [b"{"] * app.MAX_WAITING_REQUESTS
        stalled = [asyncio.create_task(post(routes, body, stalls=True)) for body in bodies]
        await asyncio.sleep(0)
        statuses = await post(routes, BODY), await post(routes, BODY + b" " * 100_000)
        assert not any(task.done() for task in stalled)
        return statuses

    assert asyncio.run(main()) == (200, 503)
