"""The client's options for TLS and SASL, with what OAUTHBEARER and AWS_MSK_IAM need."""

import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_mc.config.kafka import ClientSettings
from stream_mc.messages.web import Service, ServiceError


def options(settings: ClientSettings) -> dict[str, Any]:
    given = settings.options()
    prefix = "sasl_oauth_"
    oauth = {n.removeprefix(prefix): given.pop(n) for n in list(given) if n.startswith(prefix)}
    if given["sasl_mechanism"] == "OAUTHBEARER":
        extensions = oauth.pop("extensions", {})
        token = Path(oauth["token_file"]).read_text if "token_file" in oauth else _grant(**oauth)
        token()  # a failure on the client's thread would only show as a timeout
        given["sasl_oauth_token_provider"] = _Tokens(token, extensions)
    may_ask_metadata = given.pop("sasl_aws_metadata")
    if given["sasl_mechanism"] == "AWS_MSK_IAM":
        if not may_ask_metadata:
            _hide_aws_metadata()
        _check_aws()
    return given


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, token: Callable[[], str], extensions: dict[str, str]) -> None:
        self._token, self._extensions = token, extensions

    def token(self) -> str:
        return self._token().strip()

    def extensions(self) -> dict[str, str]:
        return self._extensions


@cache
def _grant(token_url: str, client_id: str, client_secret: str, **scope: str) -> Callable[[], str]:
    """OAuth's client credentials grant. All connections share a token for half its life."""
    login = quote_plus(client_id), quote_plus(client_secret)
    service = Service("the token service", token_url, login)
    latest, renew_at = "", 0.0

    def token() -> str:
        nonlocal latest, renew_at
        if time.monotonic() >= renew_at:
            reply = service.ask(form={"grant_type": "client_credentials", **scope})
            if not isinstance(reply.get("access_token"), str):
                raise ServiceError(f"the token service at {token_url} gave no access_token")
            latest = reply["access_token"]
            renew_at = time.monotonic() + float(reply.get("expires_in") or 60) / 2
        return latest

    return token


def _hide_aws_metadata() -> None:
    """The client makes its own botocore sessions, which only the environment can steer."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for kind in ("RELATIVE", "FULL"):
        os.environ.pop(f"AWS_CONTAINER_CREDENTIALS_{kind}_URI", None)


def _check_aws() -> None:
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        raise ValueError("AWS_MSK_IAM needs botocore: pip install botocore") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise ValueError("AWS_MSK_IAM needs the cluster's region: set AWS_DEFAULT_REGION")
        if session.get_credentials() is None:
            raise ValueError(
                "AWS_MSK_IAM found no credentials: set AWS_PROFILE or, for the role of this "
                "machine or container, sasl_aws_metadata = true under [kafka.client]"
            )
    except BotoCoreError as error:
        raise ServiceError(f"AWS_MSK_IAM: {error}") from None
