"""Posting each alarm record to a webhook, in order, until it is accepted."""

import threading
from collections import deque
from urllib.parse import unquote

import urllib3

from stream_mc.config.section import revealed
from stream_mc.config.service import ServiceSettings
from stream_mc.messages.logs import log
from stream_mc.messages.web import basic_login, pool_for
from stream_mc.service.store import KEPT_ALARMS

SECONDS = 10
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0


class Pager:
    """It has a thread of its own, so it holds no sample up. Its address may be a secret."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.paged = 0
        """The number of the last record that was accepted."""
        try:
            url = urllib3.util.parse_url(revealed(settings.webhook))
        except ValueError:
            url = urllib3.util.Url()
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("the webhook must start with https:// or http://, and name a host")
        self._url, self._host = url._replace(auth=None).url, url.host
        self._headers = basic_login(unquote(url.auth)) if url.auth else {}
        self._headers["Content-Type"] = "application/json"
        for name, value in (settings.webhook_headers or {}).items():
            self._headers[name] = revealed(value).strip()
        self._pool = pool_for(self._url, headers=self._headers, timeout=SECONDS)
        self._waiting: deque[tuple[int, bytes]] = deque(maxlen=KEPT_ALARMS)
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="pager", daemon=True)
        self._thread.start()

    def add(self, records: list[tuple[int, bytes]]) -> None:
        with self._changed:
            if (lost := len(self._waiting) + len(records) - KEPT_ALARMS) > 0:
                log.error("the oldest alarms will not be posted", count=lost)
            self._waiting.extend(records)
            self._changed.notify()

    def close(self) -> None:
        """A post that is on its way has a moment to end, so that it is not made again."""
        with self._changed:
            self._stop.set()
            self._changed.notify()
        self._thread.join(1)

    def _run(self) -> None:
        wait = FIRST_WAIT
        while record := self._next():
            if problem := self._post(record[1]):
                details = {"host": self._host, "cause": problem, "waiting": len(self._waiting)}
                log.warning("the webhook failed", **details, retry_seconds=wait)
                self._stop.wait(wait)
                wait = min(2 * wait, LONGEST_WAIT)
            else:
                self.paged, wait = record[0], FIRST_WAIT

    def _next(self) -> tuple[int, bytes] | None:
        with self._changed:
            if self._waiting and self._waiting[0][0] <= self.paged:
                self._waiting.popleft()
            self._changed.wait_for(lambda: self._waiting or self._stop.is_set())
            return None if self._stop.is_set() else self._waiting[0]

    def _post(self, record: bytes) -> str | None:
        """What went wrong, without the address. A redirect is not followed, nor a reply read."""
        try:
            reply = self._pool.request(
                "POST", self._url, record, retries=False, preload_content=False
            )
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            return type(error).__name__
        reply.close()
        return None if 200 <= reply.status < 300 else f"status {reply.status}"
