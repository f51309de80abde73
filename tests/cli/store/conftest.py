"""A real S3 server on loopback, and a proxy in front of it that can drop connections."""

import contextlib
import json
import os
import re
import secrets
import select
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from pathlib import Path

import pyarrow.fs
import pytest

ACTIONS = {
    "admin": ["Admin", "Read", "List", "Write"],
    "writer": ["Read", "List", "Write"],
    "reader": ["Read", "List"],
}
PORT_FLAGS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def environment(port):
    """All that a client needs, so that it asks no other host for a key or a region."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "writer",
        "AWS_SECRET_ACCESS_KEY": "writer-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    """The server's port, and a client of the tests' own that may do anything."""
    if not shutil.which("weed"):
        pytest.fail("these tests need SeaweedFS: run them with make test-store")
    folder = tmp_path_factory.mktemp("seaweedfs")
    identities = [
        {"name": n, "credentials": [{"accessKey": n, "secretKey": f"{n}-secret"}], "actions": a}
        for n, a in ACTIONS.items()
    ]
    (folder / "keys.json").write_text(json.dumps({"identities": identities}))
    ports = dict(zip(PORT_FLAGS, free_ports(len(PORT_FLAGS)), strict=True))
    command = [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=40"),
        *("-s3", "-s3.port.iceberg=0", f"-s3.config={folder / 'keys.json'}"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            for name, value in environment(ports["s3.port"]).items():
                patch.setenv(name, value)
            admin = pyarrow.fs.S3FileSystem(
                endpoint_override=os.environ["AWS_ENDPOINT_URL"],
                region="us-east-1",
                access_key="admin",
                secret_key="admin-secret",
                allow_bucket_creation=True,
            )
            wait_until_writable(admin, process)
            yield ports["s3.port"], admin
        finally:
            process.kill()


def wait_until_writable(admin, process):
    deadline = time.monotonic() + 60
    while True:
        try:
            admin.create_dir("tests")
            with admin.open_output_stream("tests/ready") as sink:
                sink.write(b"yes")
            return
        except OSError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


class Folder:
    """A test's own folder in the bucket. It goes round deepcross, straight to the server."""

    def __init__(self, admin):
        self._admin = admin
        self._key = f"tests/{secrets.token_hex(4)}"

    def __str__(self):
        return f"s3://{self._key}"

    def put(self, name, content):
        with self._admin.open_output_stream(f"{self._key}/{name}", compression=None) as sink:
            sink.write(content)

    def copy(self, *paths):
        """Upload files and folders of the working folder, under the same names."""
        for path in map(Path, paths):
            for file in filter(Path.is_file, [path, *path.rglob("*")]):
                self.put(file.as_posix(), file.read_bytes())

    def get(self, name):
        with self._admin.open_input_file(f"{self._key}/{name}") as source:
            return source.read()

    def names(self):
        selector = pyarrow.fs.FileSelector(self._key, allow_not_found=True, recursive=True)
        found = self._admin.get_file_info(selector)
        return sorted(info.path.removeprefix(f"{self._key}/") for info in found if info.is_file)


@pytest.fixture
def s3(seaweedfs):
    return Folder(seaweedfs[1])


class Proxy(socketserver.ThreadingTCPServer):
    """Notes each request's first line. One that matches `cut` loses its connection midway."""

    daemon_threads = True
    cut = None

    def __init__(self, server_port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.server_port = server_port
        self.requests = []


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.server_port)) as upstream,
        ):
            self.relay(self.request, upstream)

    def relay(self, client, upstream):
        proxy, bytes_left = self.server, float("inf")
        while ready := select.select([client, upstream], [], [], 60)[0]:
            source = ready[0]
            if not (data := source.recv(1 << 16)):
                return
            if source is client and (match := re.match(rb"([A-Z]+ /\S*) HTTP/1.1\r\n", data)):
                proxy.requests.append(request := match[1].decode())
                if proxy.cut and re.search(proxy.cut, request):
                    bytes_left = data.find(b"\r\n\r\n") + 1500  # The headers, and a bit of a body.
            (upstream if source is client else client).sendall(data[: min(len(data), bytes_left)])
            if (bytes_left := bytes_left - len(data)) <= 0:
                return


@pytest.fixture
def proxy(seaweedfs, monkeypatch):
    """Deepcross reaches the server through this."""
    with Proxy(seaweedfs[0]) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_address[1]}")
        yield server
        server.shutdown()
