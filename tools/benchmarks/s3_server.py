"""A real S3 server on 127.0.0.1, for tests and benchmarks: SeaweedFS, from the build's environment."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

KEY, SECRET = "made-up-key", "made-up-secret"
BUCKET = "data"  # which anyone may read, as a web server's files


def client_variables(port: int) -> dict[str, str]:
    """The environment of a client that finds neither the user's credentials, nor a proxy, nor any other host."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "HF_")) and not name.lower().endswith("_proxy")
    }
    return kept | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_TOKEN_PATH": os.devnull,
    }


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@dataclass(frozen=True)
class S3Server:
    port: int
    filer: int  # the port of its own interface, which needs no signature
    process: int

    def request(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        """`path` is BUCKET/KEY."""
        connection = HTTPConnection("127.0.0.1", self.filer, timeout=120)
        try:
            connection.request(method, f"/buckets/{quote(path)}", body)
            answer = connection.getresponse()
            return answer.status, answer.read()
        finally:
            connection.close()

    def put(self, path: str, contents: bytes) -> None:
        status, text = self.request("PUT", path, contents)
        if status != 201:
            raise OSError(f"the server answers {status} for {path}: {text!r}")

    def upload(self, folder: Path, path: str) -> str:
        """Returns the folder's URL."""
        files = [file for file in folder.rglob("*") if file.is_file()]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda file: self.put(f"{path}/{file.relative_to(folder)}", file.read_bytes()), files))
        return f"s3://{path}"


@contextmanager
def s3_server(program: Path, folder: Path, launcher: Sequence[str] = ()) -> Iterator[S3Server]:
    identities = [
        {"name": "user", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]},
        {"name": "anonymous", "actions": [f"Read:{BUCKET}"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options: dict[str, object] = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": folder / "s3.sock",
        "filer.localSocket": folder / "filer.sock",
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 4096,
        "volume.max": 64,
    }
    command = [*launcher, str(program), "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    # So that it spends less of its core on collecting garbage, and on giving back pages that it soon needs again.
    variables = client_variables(0) | {"GOGC": "off", "GOMEMLIMIT": "1GiB"}
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=variables) as process,
    ):
        try:
            server = S3Server(ports["s3.port"], ports["filer.port"], process.pid)
            await_server(server, process, folder / "log")
            yield server
        finally:
            process.kill()
            for port in ports.values():
                for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    left.unlink()


def await_server(server: S3Server, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + 120
    while True:
        try:
            socket.create_connection(("127.0.0.1", server.port)).close()
            # A young server takes its first write, and then none for about 13 s.
            server.put(f"{BUCKET}/ready", bytes(4096))
            return server.put(f"{BUCKET}/ready", bytes(4096))
        except OSError as error:
            if process.poll() is not None or time.monotonic() > deadline:
                raise OSError(f"the S3 server does not start:\n{log.read_text()[-2000:]}") from error
            time.sleep(0.1)
