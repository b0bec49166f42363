"""HTTP for downloads: retries, rate limits, resuming, and a token that stays with its own host."""

import json
import re
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from cluster.errors import BadInput, Failure
from cluster.progress import Progress

PAUSES = (0.2, 1.0, 4.0)  # seconds before each new try
LONGEST_WAIT = 60  # for a rate limit; beyond it, the user is told when to come back
TIMEOUT = 30
CHUNK = 1 << 20
# Hugging Face refuses to send a very large file in one reply.
LONGEST_REPLY = 4 << 30


class Refused(Failure):
    """An answer that asking again would not change. Callers know what it means for their service."""

    def __init__(self, service: str, what: str, status: int, code: str) -> None:
        super().__init__(f"{service} refused {what} (HTTP {status}).", "Check any proxy, and try again.")
        self.status, self.code = status, code


class _Redirects(HTTPRedirectHandler):
    def redirect_request(self, req: Request, *args: Any, **kwargs: Any) -> Request | None:
        onward = super().redirect_request(req, *args, **kwargs)
        if onward is None or onward.type not in ("https", req.type):
            return None
        if urlsplit(onward.full_url)[:2] != urlsplit(req.full_url)[:2]:
            onward.remove_header("Authorization")
        return onward


@dataclass(frozen=True)
class Service:
    name: str
    progress: Progress
    token_variable: str = ""
    token: str | None = field(default=None, repr=False)

    def document(self, url: str, what: str) -> Any:
        failures = 0
        while True:
            try:
                with self._open(url, {"Accept": "application/json"}) as reply:
                    return json.load(reply)
            except (OSError, HTTPException, ValueError) as error:
                self._recover(error, failures, what)
                failures += 1

    def chunks(self, url: str, what: str, size: int, offset: int) -> Iterator[bytes]:
        """The bytes from `offset` to `size`. Each try starts at `url`, since signed redirects expire."""
        failures = 0
        while offset < size:
            end = min(size, offset + LONGEST_REPLY)
            span = {"Range": f"bytes={offset}-{end - 1}"} if end - offset < size else {}
            try:
                with self._open(url, span) as reply:
                    position = self._start(reply, what, size, offset)
                    end = end if reply.status == 206 else size
                    while offset < end:
                        if not (data := reply.read1(min(CHUNK, end - position))):
                            raise IncompleteRead(b"", end - position)
                        fresh = data[offset - position :]  # a server may ignore Range
                        position += len(data)
                        if fresh:
                            offset, failures = position, 0
                            yield fresh
            except (OSError, HTTPException, ValueError) as error:
                self._recover(error, failures, what)
                failures += 1

    def _start(self, reply: HTTPResponse, what: str, size: int, offset: int) -> int:
        """Where in the file the reply begins."""
        span = re.match(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
        start, total = (int(span[1]), int(span[2])) if span else (0, reply.length)
        if start > offset or total not in (None, size):
            raise Failure(
                f"{self.name} listed {what} with {size} bytes, but sent bytes {start} on of {total}.",
                "Check whether a proxy changes downloads, and try again.",
            )
        return start

    def _open(self, url: str, headers: dict[str, str]) -> HTTPResponse:
        if not url.startswith(("https://", "http://")):
            raise BadInput(f"The address of {self.name} is not a web address.", "Begin it with https://")
        if self.token:
            if not re.fullmatch(r"[!-~]+", self.token):  # http.client would quote it in its error
                raise BadInput(f"The token for {self.name} is malformed.", f"Check {self.token_variable}.")
            headers = headers | {"Authorization": f"Bearer {self.token}"}
        request = Request(url, headers=headers | {"User-Agent": "rpcctl"})
        reply: HTTPResponse = build_opener(_Redirects).open(request, timeout=TIMEOUT)
        return reply

    def _recover(self, error: Exception, failures: int, what: str) -> None:
        """Pause before another try, or raise if there should be none."""
        wait = None
        if isinstance(error, HTTPError):
            error.close()
            wait = _rate_limit(error.code, error.headers)
            if wait is None and error.code != 408 and (error.code < 500 or error.code == 501):
                raise Refused(self.name, what, error.code, error.headers.get("X-Error-Code", "")) from None
        spent = failures >= len(PAUSES)
        if wait is not None and (spent or wait > LONGEST_WAIT):
            more = f", or set {self.token_variable}" if self.token_variable and not self.token else ""
            raise Failure(
                f"{self.name}'s rate limit was reached while fetching {what}.",
                f"Try again in {int(wait // 60) + 1} min{more}.",
            ) from None
        if spent or isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError):
            raise Failure(
                f"Could not download {what} from {self.name}.",
                "Check this machine's network and proxy, and run the command again: downloads resume.",
                detail=str(error),
            ) from None
        self.progress.working(f"Waiting for {self.name}" + ("'s rate limit" if wait else ", to try again"))
        time.sleep(max(wait or 0, PAUSES[failures]))


def _rate_limit(status: int, headers: Message) -> float | None:
    """Seconds to wait, if this reply is a rate limit. GitHub also uses 403 for them."""
    if status not in (403, 429):
        return None
    if (after := headers.get("Retry-After", "")).isdecimal():
        return int(after)
    if headers.get("X-RateLimit-Remaining") == "0":
        reset = headers.get("X-RateLimit-Reset", "")
        return max(0, int(reset) - time.time()) if reset.isdecimal() else LONGEST_WAIT
    if status == 403:
        return None
    window = re.search(r"\bt=(\d+)", headers.get("RateLimit", ""))  # Hugging Face's form
    return int(window[1]) if window else 0
