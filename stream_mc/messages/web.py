"""Asking a web service for JSON. No failure's text holds a credential, or what the service said."""

import base64
import ipaddress
from contextlib import suppress
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import msgspec
import urllib3

SECONDS = 3


class ServiceError(ConnectionError):
    def __init__(self, problem: str, code: object = None) -> None:
        super().__init__(problem)
        self.code = code
        """The `error_code` of the reply, if it had one."""


def is_loopback(host: str | None) -> bool:
    """
    >>> is_loopback("localhost"), is_loopback("::1"), is_loopback("0.0.0.0"), is_loopback("a.b")
    (True, True, False, False)
    """
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def basic_login(user_and_password: str, header: str = "Authorization") -> dict[str, str]:
    return {header: f"Basic {base64.b64encode(user_and_password.encode()).decode()}"}


def pool_for(url: str, **options: Any) -> urllib3.PoolManager:
    """Through HTTPS_PROXY or HTTP_PROXY, unless NO_PROXY has the host or it is this machine."""
    target = urllib3.util.parse_url(url)
    given = getproxies().get(target.scheme or "")
    if (
        not given
        or is_loopback((target.host or "").strip("[]"))
        or proxy_bypass(target.netloc or "")
    ):
        return urllib3.PoolManager(1, **options)
    try:
        proxy = urllib3.util.parse_url(given if "://" in given else f"http://{given}")
        login = basic_login(unquote(proxy.auth), "Proxy-Authorization") if proxy.auth else None
        return urllib3.ProxyManager(
            proxy._replace(auth=None).url, 1, proxy_headers=login, **options
        )
    except ValueError:
        raise ServiceError("the proxy in the environment is no http:// address") from None


class Service:
    def __init__(
        self, name: str, url: str, login: tuple[str, str] | None = None, **tls: str | None
    ) -> None:
        self._name, self._url = f"{name} at {url}", url
        self._headers = basic_login(":".join(login)) if login else {}
        self._tls: dict[str, Any] = tls

    def ask(self, path: str = "", form: dict[str, str] | None = None) -> dict[str, Any]:
        """GET, or POST a form. A redirect is not followed, since the login would go with it."""
        url = self._url.rstrip("/") + path if path else self._url
        posted: dict[str, Any] = {"fields": form, "encode_multipart": False} if form else {}
        try:
            with pool_for(url, headers=self._headers, timeout=SECONDS, **self._tls) as pool:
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
