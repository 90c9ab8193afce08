"""The client's options for TLS and SASL, with what OAUTHBEARER and AWS_MSK_IAM need."""

import os
import ssl
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam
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
        mechanism = partial(_MskLogin, *_aws_login(may_ask_metadata))
        register_sasl_mechanism("AWS_MSK_IAM", mechanism, overwrite=True)
    tls = {name: given.pop(name) for name in list(given) if name.startswith("ssl_")}
    return given | ({"ssl_context": _context(**tls)} if "SSL" in given["security_protocol"] else {})


def _context(
    ssl_check_hostname: bool,
    ssl_cafile: str | None = None,
    ssl_certfile: str | None = None,
    ssl_keyfile: str | None = None,
    ssl_password: str = "",
    ssl_crlfile: str | None = None,
) -> ssl.SSLContext:
    """The client's own fails on any revocation list."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = ssl_check_hostname
    try:
        context.load_verify_locations(ssl_cafile) if ssl_cafile else context.load_default_certs()
        if ssl_certfile:
            context.load_cert_chain(ssl_certfile, ssl_keyfile, ssl_password)
        if ssl_crlfile:
            context.load_verify_locations(ssl_crlfile)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    except ssl.SSLError as error:
        raise ValueError(
            f"a file under [kafka.client] is not PEM, or its password is wrong ({error})"
        ) from None
    return context


class _MskLogin(SaslMechanismAwsMskIam):  # type: ignore[misc]
    """The client's own assumes its role under a new name at each login, which MSK refuses."""

    def __init__(self, credentials: Any, region: str, **config: Any) -> None:
        super().__init__(**config)
        self._credentials, self._region = credentials, region

    def auth_bytes(self) -> bytes:
        own = self._credentials.get_frozen_credentials()
        signer = AwsMskIamClient(self.host, own.access_key, own.secret_key, self._region, own.token)
        return bytes(signer.first_message())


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
    """botocore has no other switch that holds for all its ways to credentials."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for kind in ("RELATIVE", "FULL"):
        os.environ.pop(f"AWS_CONTAINER_CREDENTIALS_{kind}_URI", None)


@cache
def _aws_login(may_ask_metadata: bool) -> tuple[Any, str]:
    """The region, after credentials that renew themselves and keep their session's name."""
    if not may_ask_metadata:
        _hide_aws_metadata()
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        raise ValueError("AWS_MSK_IAM needs botocore: pip install botocore") from None
    try:
        session = Session()
        if not (region := session.get_config_variable("region")):
            raise ValueError("AWS_MSK_IAM needs the cluster's region: set AWS_DEFAULT_REGION")
        if (credentials := session.get_credentials()) is None:
            raise ValueError(
                "AWS_MSK_IAM found no credentials: set AWS_PROFILE or, for the role of this "
                "machine or container, sasl_aws_metadata = true under [kafka.client]"
            )
    except BotoCoreError as error:
        raise ServiceError(f"AWS_MSK_IAM: {error}") from None
    return credentials, region
