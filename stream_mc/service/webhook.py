"""Posting an alarm record to a webhook, whose address may be a secret."""

from urllib.parse import unquote

import urllib3

from stream_mc.config.section import revealed
from stream_mc.config.service import ServiceSettings
from stream_mc.messages.web import basic_login, pool_for
from stream_mc.service.courier import ATTEMPT_SECONDS


class Webhook:
    def __init__(self, settings: ServiceSettings) -> None:
        try:
            url = urllib3.util.parse_url(revealed(settings.webhook))
        except ValueError:
            url = urllib3.util.Url()
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("the webhook must start with https:// or http://, and name a host")
        self._url, self.host = url._replace(auth=None).url, url.host
        self._headers = basic_login(unquote(url.auth)) if url.auth else {}
        self._headers["Content-Type"] = "application/json"
        for name, value in (settings.webhook_headers or {}).items():
            self._headers[name] = revealed(value).strip()
        self._pool = pool_for(self._url, headers=self._headers, timeout=ATTEMPT_SECONDS)

    def post(self, record: bytes) -> str | None:
        """What went wrong, without the address. A redirect is not followed, nor a reply read."""
        try:
            reply = self._pool.request(
                "POST", self._url, record, retries=False, preload_content=False
            )
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            return type(error).__name__
        reply.close()
        return None if 200 <= reply.status < 300 else f"status {reply.status}"
