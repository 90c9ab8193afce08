"""Asking a web service for JSON. No failure's text holds a credential, or what the service said."""

from typing import Any

import msgspec
import urllib3

SECONDS = 3


class ServiceError(ConnectionError):
    def __init__(self, problem: str, code: object = None) -> None:
        super().__init__(problem)
        self.code = code
        """The `error_code` of the reply, if it had one."""


class Service:
    def __init__(
        self, name: str, url: str, login: tuple[str, str] | None = None, **tls: str | None
    ) -> None:
        self._name, self._url = f"{name} at {url}", url
        basic = login and ":".join(login)
        self._headers = urllib3.make_headers(basic_auth=basic, basic_auth_encoding="utf-8")
        self._tls: dict[str, Any] = tls

    def ask(self, path: str = "", form: dict[str, str] | None = None) -> dict[str, Any]:
        """GET, or POST a form. A redirect is not followed, since the login would go with it."""
        url = self._url.rstrip("/") + path if path else self._url
        posted: dict[str, Any] = {"fields": form, "encode_multipart": False} if form else {}
        try:
            with urllib3.PoolManager(1, self._headers, timeout=SECONDS, **self._tls) as pool:
                reply = pool.request("POST" if form else "GET", url, retries=False, **posted)
        except urllib3.exceptions.HTTPError as error:
            raise ServiceError(f"cannot reach {self._name} ({error.__cause__ or error})") from None
        try:
            body = msgspec.json.decode(reply.data, type=dict[str, Any])
        except ValueError:
            body = {}
        if reply.status == 200 and body:
            return body
        problem = f"answered with status {reply.status}" + " and no JSON object" * (not body)
        if reply.status in (401, 403):
            problem = "refused the login"
        raise ServiceError(f"{self._name} {problem}", body.get("error_code"))
