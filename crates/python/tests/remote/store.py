"""A bucket of the test server, and a proxy that makes that server misbehave."""

import http.client
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from pyarrow import fs

COMMAND = str(Path(sys.executable).with_name("siftload"))


def start(*words, **variables):
    pipe, variables = subprocess.PIPE, {**os.environ, **variables}
    return subprocess.Popen([COMMAND, *words], env=variables, text=True, stdout=pipe, stderr=pipe)


def command(*words, code=0, **variables):
    """Returns what the command prints on its standard output, and then its messages."""
    process = start(*words, **variables)
    printed = "".join(process.communicate(timeout=120))
    assert code in (None, process.returncode), printed
    return printed


class Bucket:
    def __init__(self, name):
        self.name, self.url = name, f"s3://{name}"
        self.files = fs.S3FileSystem(
            access_key=os.environ["AWS_ACCESS_KEY_ID"],
            secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
            endpoint_override=os.environ["AWS_ENDPOINT_URL"],
            region=os.environ["AWS_REGION"],
            allow_bucket_creation=True,
        )
        self.files.create_dir(name)

    def put(self, key, content):
        with self.files.open_output_stream(f"{self.name}/{key}", compression=None) as out:
            out.write(content.encode() if isinstance(content, str) else content)

    def get(self, key):
        return self.files.open_input_file(f"{self.name}/{key}").read()

    def listing(self):
        found = self.files.get_file_info(fs.FileSelector(self.name, recursive=True))
        return sorted(entry.path.removeprefix(f"{self.name}/") for entry in found if entry.is_file)

    def open_uploads(self):
        login = f"{os.environ['AWS_ACCESS_KEY_ID']}:{os.environ['AWS_SECRET_ACCESS_KEY']}"
        url = f"{os.environ['AWS_ENDPOINT_URL']}/{self.name}?uploads="
        signed = ["curl", "-sf", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", login, url]
        return subprocess.check_output(signed, text=True).count("<UploadId>")


@dataclass
class Request:
    method: str
    path: str
    headers: dict


class Proxy(ThreadingHTTPServer):
    """Its `judge` is given each request, and may answer `refuse`, `lose` or `forget`.

    A lost request reaches the server, and its answer does not come back. One that is forgotten
    gets a success, and never reaches the server.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Relay)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.judge = [], lambda request: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """Clients are killed on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(
            self.command, unquote(self.path), {k.lower(): v for k, v in self.headers.items()}
        )
        self.server.requests.append(request)
        verdict = self.server.judge(request)
        if verdict == "refuse":
            return self.answer(403, {}, b"<Error><Code>AccessDenied</Code></Error>")
        if verdict == "forget":
            return self.answer(200, {"ETag": '"0"'}, b"")
        server = http.client.HTTPConnection(os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"))
        server.request(self.command, self.path, body, request.headers)
        answer = server.getresponse()
        content = answer.read()
        server.close()
        if verdict != "lose":
            self.answer(answer.status, dict(answer.getheaders()), content)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
