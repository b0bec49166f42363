"""Loopback stand-ins for GitHub and Hugging Face, after their documented replies.

Both redirect downloads to a second port, as the real ones do to another host. `inject` makes the next
requests whose path contains `on` go wrong; `on="/blob/"` is the file itself.

`python -m tests.support.services SPEC_JSON` prints the variables for a process as one JSON line, and serves
until stdin closes. Every key of the spec is optional, and files are paths:

    {"releases": {"b9000": {"llama-b9000-bin-ubuntu-x64.tar.gz": "/path"}},
     "repos": {"org/repo": {"model-Q8_0.gguf": "/path"}},
     "gated": ["org/repo"],
     "inject": {"github": [{"on": "/blob/", "drop_after": 100}], "hub": [{"status": 503, "times": 2}]}}

A gated repository opens to HF_TOKEN=TOKEN, which is not among the variables.
"""

import hashlib
import io
import json
import re
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

TOKEN = "hf_not_a_real_token"


@dataclass
class Trouble:
    on: str = ""
    times: int | None = 1  # None: always
    status: int | None = None
    headers: dict = field(default_factory=dict)
    drop_after: int | None = None  # bytes of the body
    ignore_range: bool = False
    corrupt: bool = False


@dataclass
class Request:
    path: str
    headers: dict  # names in lower case
    storage: bool  # it came to the second port


class Blob:
    def __init__(self, content):
        self.content = content
        with self.open() as file:
            self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            self.size = file.seek(0, io.SEEK_END)

    def open(self):
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else Path(self.content).open("rb")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fake, path = self.server.fake, unquote(urlsplit(self.path).path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        fake.requests.append(Request(path, headers, self.server is fake.storage))
        self.trouble = fake.next_trouble(path)
        with suppress(ConnectionError):
            if self.trouble.status:
                self.reply(self.trouble.status, {"message": "Injected"}, self.trouble.headers)
            elif self.server is fake.storage:
                self.send_blob(fake.blobs[path.removeprefix("/blob/")])
            else:
                self.reply(*fake.answer(path, headers))

    def reply(self, status, document, headers):
        body = json.dumps(document).encode()
        self.begin(status, len(body), {"Content-Type": "application/json"} | headers)
        self.wfile.write(body[: self.trouble.drop_after])

    def begin(self, status, length, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_blob(self, blob):
        asked = not self.trouble.ignore_range and re.fullmatch(
            r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")
        )
        start = int(asked[1]) if asked else 0
        if asked and start >= blob.size:
            self.begin(416, 0, {"Content-Range": f"bytes */{blob.size}"})
            return
        end = min(blob.size, int(asked[2]) + 1) if asked and asked[2] else blob.size
        span = {"Content-Range": f"bytes {start}-{end - 1}/{blob.size}"} if asked else {}
        self.begin(206 if asked else 200, end - start, span)
        left = min(end - start, blob.size if self.trouble.drop_after is None else self.trouble.drop_after)
        with blob.open() as file:
            file.seek(start)
            while data := file.read(min(left, 1 << 20)):
                self.wfile.write(data[:-1] + bytes([data[-1] ^ 1]) if self.trouble.corrupt else data)
                left -= len(data)

    def log_message(self, *args):
        pass


class Fake:
    def __init__(self):
        self.requests, self.troubles, self.blobs = [], [], {}
        self.lock = threading.Lock()
        self.api, self.storage = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        self.url = f"http://127.0.0.1:{self.api.server_port}"
        self.env = {self.variable: self.url, "no_proxy": "127.0.0.1"}

    def __enter__(self):
        for server in (self.api, self.storage):
            server.fake = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in (self.api, self.storage):
            server.shutdown()
            server.server_close()

    def inject(self, **trouble):
        """Takes the fields of Trouble. One request meets one trouble, the earliest that matches."""
        self.troubles.append(Trouble(**trouble))

    def rate_limit(self, seconds, status=429, **trouble):
        """403 is GitHub's hourly limit, which names the time of its reset."""
        hourly = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + seconds}
        self.inject(status=status, headers=hourly if status == 403 else {"retry-after": seconds}, **trouble)

    def next_trouble(self, path):
        with self.lock:
            trouble = next((each for each in self.troubles if each.on in path and each.times != 0), Trouble())
            if trouble.times:
                trouble.times -= 1
            return trouble

    def keep(self, files):
        blobs = {name: Blob(content) for name, content in files.items()}
        self.blobs |= {blob.sha256: blob for blob in blobs.values()}
        return blobs

    def redirect(self, blob):
        return 302, {}, {"Location": f"http://127.0.0.1:{self.storage.server_port}/blob/{blob.sha256}"}


class FakeGitHub(Fake):
    variable = "RPCCTL_GITHUB_API"

    def __init__(self):
        super().__init__()
        self.routes = {}

    def add_release(self, tag, assets, digests=True):
        listed = []
        for name, blob in self.keep(assets).items():
            path = f"/ggml-org/llama.cpp/releases/download/{tag}/{name}"
            self.routes[path] = self.redirect(blob)
            listed.append(
                {
                    "name": name,
                    "state": "uploaded",
                    "size": blob.size,
                    "digest": f"sha256:{blob.sha256}" if digests else None,
                    "browser_download_url": self.url + quote(path),
                }
            )
        release = {"tag_name": tag, "assets": listed}
        self.routes[f"/repos/ggml-org/llama.cpp/releases/tags/{tag}"] = (200, release, {})

    def answer(self, path, headers):
        return self.routes.get(path, (404, {"message": "Not Found"}, {}))


class FakeHub(Fake):
    variable = "HF_ENDPOINT"
    token = TOKEN

    def __init__(self):
        super().__init__()
        self.repos, self.revisions = {}, {}

    def add_repo(self, repo, files, gated=False):
        """Adding it again makes a new revision."""
        blobs = self.keep(files)
        revision = hashlib.sha1(
            repr({name: blob.sha256 for name, blob in blobs.items()}).encode()
        ).hexdigest()
        self.repos[repo], self.revisions[revision] = (revision, gated), blobs

    def answer(self, path, headers):
        def error(status, code):
            return status, {"error": code}, {"X-Error-Code": code}

        known = headers.get("authorization") == f"Bearer {TOKEN}"
        found = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/revision/([^/]+))?()", path) or re.fullmatch(
            r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path
        )
        if not found or found[1] not in self.repos:
            return error(404 if known or not found else 401, "RepoNotFound" if found else "")
        repo, revision, file = found.groups()
        newest, gated = self.repos[repo]
        revision = newest if revision in (None, "main") else revision
        if (blobs := self.revisions.get(revision)) is None:
            return error(404, "RevisionNotFound")
        if not file:
            siblings = [
                {
                    "rfilename": name,
                    "size": b.size,
                    "lfs": {"sha256": b.sha256, "size": b.size, "pointerSize": 134},
                }
                for name, b in blobs.items()
            ]
            return 200, {"id": repo, "sha": revision, "gated": gated and "manual", "siblings": siblings}, {}
        if gated and not known:
            return error(403 if "authorization" in headers else 401, "GatedRepo")
        return self.redirect(blobs[file]) if file in blobs else error(404, "EntryNotFound")


def main(spec):
    with FakeGitHub() as github, FakeHub() as hub:
        for tag, assets in spec.get("releases", {}).items():
            github.add_release(tag, assets)
        for repo, files in spec.get("repos", {}).items():
            hub.add_repo(repo, files, gated=repo in spec.get("gated", []))
        for name, troubles in spec.get("inject", {}).items():
            for trouble in troubles:
                {"github": github, "hub": hub}[name].inject(**trouble)
        print(json.dumps(github.env | hub.env), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
