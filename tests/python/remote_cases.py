"""An S3 server, a proxy that can break its answers, and a mock of the hub. All are on 127.0.0.1."""

import atexit
import functools
import hashlib
import http.client
import json
import os
import socket
import struct
import sys
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

from stage_cases import StageCase

sys.path.append(str(Path(__file__).parents[2] / "tools/benchmarks"))
from s3_server import BUCKET, client_variables, s3_server


@functools.cache
def shared_server():
    stack = ExitStack()
    atexit.register(stack.close)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return stack.enter_context(s3_server(Path(os.environ["FLOWRUN_ENV"]) / "bin/weed", folder))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers))
        self.server.respond(self)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def answer(self, status, body=b"", headers=(), cut=False):
        headers = {"Content-Length": len(body)} | dict(headers)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection = cut

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        os.close(self.connection.detach())

    def answer_range(self, contents):
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.answer(206, contents[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(contents)}"})

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, respond=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond = respond or self.respond
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def handle_error(self, *details):
        if not isinstance(sys.exception(), OSError):  # a client may hang up
            super().handle_error(*details)


class Proxy(Server):
    """`fault` gets each request, and may answer "503", "reset" or "cut". It may also sleep."""

    def __init__(self, port):
        super().__init__()
        self.port, self.fault, self.sizes = port, lambda request: None, []
        self.link, self.bytes_per_second = threading.Lock(), None

    def respond(self, request):
        fault = self.fault(request)
        if fault == "503":
            return request.answer(503)
        upstream = http.client.HTTPConnection("127.0.0.1", self.port)
        upstream.request(request.command, request.path, request.body, dict(request.headers))
        answer = upstream.getresponse()
        body = answer.read()
        upstream.close()
        if fault == "reset":
            return request.reset()
        if answer.status == 206:
            self.sizes.append(len(body))
        if self.bytes_per_second:
            with self.link:
                time.sleep(len(body) / self.bytes_per_second)
        headers = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
        request.answer(answer.status, body, headers, cut=fault == "cut")


class Hub(Server):
    """The data set own/set, for whoever has the token. It lists two entries a page. Another host has the files."""

    TOKEN, COMMIT = "hf_made_up", "c0ffee"

    def __init__(self, folder):
        super().__init__()
        self.folder, self.signature = folder, "first"
        self.files = Server(self.serve_file)

    def __exit__(self, *details):
        self.files.__exit__(*details)
        super().__exit__(*details)

    def serve_file(self, request):
        url = urlsplit(request.path)
        if url.query != self.signature:
            return request.answer(403)
        request.answer_range((self.folder / unquote(url.path[1:])).read_bytes())

    def entry(self, path):
        about = {"type": "directory", "oid": "0", "path": str(path.relative_to(self.folder))}
        if path.is_file():
            about |= {"type": "file", "size": path.stat().st_size, "oid": hashlib.sha1(path.read_bytes()).hexdigest()}
        return about

    def respond(self, request):
        url = urlsplit(request.path)
        api, resolve = "/api/datasets/own/set/", f"/datasets/own/set/resolve/{self.COMMIT}/"
        if request.headers["Authorization"] != f"Bearer {self.TOKEN}":
            return request.answer(401)
        if url.path == f"{api}revision/main":
            return request.answer(200, json.dumps({"sha": self.COMMIT}).encode())
        if url.path == f"{api}paths-info/{self.COMMIT}":
            paths = [self.folder / path for path in parse_qs(request.body.decode())["paths"]]
            return request.answer(200, json.dumps([self.entry(path) for path in paths if path.exists()]).encode())
        if url.path.startswith(resolve):
            link = f"{self.files.url}/{url.path.removeprefix(resolve)}?{self.signature}"
            return request.answer(302, headers={"Location": link})
        folder = self.folder / unquote(url.path.removeprefix(f"{api}tree/{self.COMMIT}")).lstrip("/")
        if not folder.is_dir():
            return request.answer(404)
        paths, first = sorted(folder.iterdir()), int(parse_qs(url.query).get("cursor", [0])[0])
        more = (
            {"Link": f'<{self.files.url}{url.path}?cursor={first + 2}>; rel="next"'} if first + 2 < len(paths) else {}
        )
        request.answer(200, json.dumps([self.entry(path) for path in paths[first : first + 2]]).encode(), more)


class DataCase(StageCase):
    def demo(self, name):
        """The folder of a generated data set."""
        graph = self.graph(f"stage='pack_reader', root='demo:{name}/none'")
        found = list(Path(os.environ["FLOWRUN_CACHE"]).glob(f"demo/{name}-??????"))
        if not found:
            self.run_flowrun(graph, status=2)
        return max(Path(os.environ["FLOWRUN_CACHE"]).glob(f"demo/{name}-??????"), key=os.path.getmtime)

    def graph(self, reader, between="{stage='decoder'}, {stage='resize', size=16},", size=8, after=""):
        file = self.folder / f"{uuid.uuid4().hex}.toml"
        file.write_text(f"train = [{{{reader}}}, {between} {{stage='batcher', size={size}}}, {after}]")
        return file


class RemoteCase(DataCase):
    """flowrun reaches the server through the proxy, and has a cache of its own."""

    def setUp(self):
        super().setUp()
        self.server = shared_server()
        self.proxy = self.enterContext(Proxy(self.server.port))
        self.enterContext(mock.patch.dict(os.environ, client_variables(self.proxy.server_port), clear=True))
        self.shared_cache, self.cache = os.environ["FLOWRUN_CACHE"], self.folder / "cache"
        self.cache.mkdir()
        (Path(self.shared_cache) / "demo").mkdir(parents=True, exist_ok=True)
        (self.cache / "demo").symlink_to(Path(self.shared_cache) / "demo")
        os.environ["FLOWRUN_CACHE"] = str(self.cache)
        self.place = f"{BUCKET}/{uuid.uuid4().hex}"

    def upload(self, folder):
        return self.server.upload(folder, f"{self.place}/{folder.name}")

    def over_http(self, url):
        return url.replace("s3:/", self.proxy.url)
