"""Revocation lists and proxies, with certificates and servers of our own on loopback."""

import base64
import ssl
import subprocess
from contextlib import suppress

import pytest
import urllib3

from stream_mc.config.kafka import ClientSettings
from stream_mc.kafka import login
from stream_mc.messages.web import Service, pool_for
from tests.kafka.services import serving

AUTHORITY = """
[ca]
default_ca = own
[own]
database = index
certificate = ca.pem
private_key = ca.key
default_md = sha256
default_crl_days = 1
"""


def handshake(client, server):
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    asking = client.wrap_bio(back, there, server_hostname="localhost")
    answering = server.wrap_bio(there, back, server_side=True)
    for side in (asking, answering) * 2:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return asking.version()


def test_a_broker_whose_certificate_is_revoked_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ca.cnf").write_text(AUTHORITY)
    (tmp_path / "index").touch()
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=localhost -keyout broker.key -out broker.pem -CA ca.pem -CAkey ca.key",
        "ca -config ca.cnf -gencrl -out before.pem",
        "ca -config ca.cnf -revoke broker.pem",
        "ca -config ca.cnf -gencrl -out after.pem",
    ):
        subprocess.run(["openssl", *command.split()], check=True, capture_output=True)
    broker = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    broker.load_cert_chain("broker.pem", "broker.key")

    def client(revoked):
        settings = ClientSettings(security_protocol="SSL", ssl_cafile="ca.pem", ssl_crlfile=revoked)
        return login.options(settings)["ssl_context"]

    assert handshake(client("before.pem"), broker) == "TLSv1.3"
    with pytest.raises(ssl.SSLCertVerificationError, match="revoked"):
        handshake(client("after.pem"), broker)
    with pytest.raises(ValueError, match="not PEM"):
        client("index")


@pytest.fixture
def proxy(monkeypatch):
    with serving({"http://registry.invalid/subjects": (200, {"through": True})}) as service:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, service.url.replace("//", "//me:p%40ss@"))
        monkeypatch.setenv("no_proxy", ".inside.invalid")
        yield service


def test_requests_go_through_the_environments_proxy(proxy):
    assert Service("a registry", "http://registry.invalid").ask("/subjects") == {"through": True}
    pool = pool_for("https://registry.invalid")
    assert pool.proxy.url == proxy.url
    assert pool.proxy_headers["Proxy-Authorization"][6:] == base64.b64encode(b"me:p@ss").decode()


@pytest.mark.parametrize("host", ["registry.inside.invalid:8081", "localhost", "[::1]"])
def test_this_machine_and_the_hosts_of_no_proxy_are_reached_directly(proxy, host):
    assert type(pool_for(f"https://{host}")) is urllib3.PoolManager
