"""A service, a pager and a broker, each real and on loopback."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import urllib3

from tests.kafka.cluster import wait_until
from tests.report.browser import program

NOON = 1_714_564_800


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def command(*words, folder=Path(sys.executable).parent):
    return [folder / "stream-mc", "serve", *map(str, words)]


class Service:
    def __init__(self, *flags, env=None, **installed):
        self.port, self.log, self._flags, self._installed = free_port(), [], flags, installed
        self._env = os.environ | (env or {})
        self.http = urllib3.HTTPConnectionPool("127.0.0.1", self.port, retries=False, timeout=120)
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self, *flags):
        self._flags = flags or self._flags
        words = command("--port", self.port, *self._flags, **self._installed)
        self.process = subprocess.Popen(words, env=self._env, stderr=subprocess.PIPE, text=True)
        self._reader = threading.Thread(target=self._read, args=[self.process.stderr], daemon=True)
        self._reader.start()
        served = len(self.events("serving"))
        wait_until(lambda: self._is_serving(served), "the service is ready")

    def end(self, sign=signal.SIGKILL):
        self.process.send_signal(sign)
        self.process.wait(60)
        self._reader.join()
        self.process.stderr.close()

    def crash(self):
        self.end()
        self.start()

    def events(self, name):
        return [
            e for line in self.log[:] if line[0] == "{" and (e := json.loads(line))["event"] == name
        ]

    def send(self, key, body):
        return self.http.request("POST", f"/streams/{key}", json=body)

    def get(self, path, **fields):
        return self.http.request("GET", path, fields=fields)

    def curl(self, line):
        """Run a command of the manual on this service."""
        words = shlex.split(line.replace("http://127.0.0.1:8350", self.url))[1:]
        return subprocess.check_output([program("curl"), "-fsS", "--noproxy", "*", *words])

    def seen(self):
        return {own["key"]: own["samples_seen"] for own in self.get("/streams").json()}

    def _read(self, lines):
        for line in lines:
            self.log.append(line)

    def _is_serving(self, before):
        assert self.process.poll() is None, self.log
        with suppress(urllib3.exceptions.HTTPError):
            return len(self.events("serving")) > before and self.get("/health").status
        return False


class Pager(HTTPServer):
    """It answers with `status`, and keeps the records that it accepts."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.status, self.calls, self.records, self.headers = 200, 0, [], None
        self.url = f"http://127.0.0.1:{self.server_port}/hook/SECRET-PATH"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        pager, status = self.server, self.server.status
        record = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        pager.calls, pager.headers = pager.calls + 1, self.headers
        pager.records += [record] * (status == 200)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mosquitto:
    """With a login, it also has a listener for TLS."""

    def __init__(self, folder, login=None):
        self.port, self.tls_port, self.folder = free_port(), free_port(), folder
        self.url = f"mqtt://127.0.0.1:{self.port}"
        lines = [f"user {os.environ.get('USER', 'root')}", "max_queued_messages 100000"]
        lines += ["persistence true", f"persistence_location {folder}/"]
        lines += [f"allow_anonymous {str(not login).lower()}", f"listener {self.port} 127.0.0.1"]
        if login:
            passwords = [program("mosquitto_passwd"), "-b", "-c", folder / "passwords", *login]
            certificate = (
                "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=a"
            )
            for words in (
                passwords,
                [*certificate.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
            ):
                subprocess.run(words, cwd=folder, check=True, capture_output=True)
            lines += [f"password_file {folder}/passwords", f"listener {self.tls_port} 127.0.0.1"]
            lines += [f"certfile {folder}/cert", f"keyfile {folder}/key"]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.start()

    def start(self):
        words = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
        self._process = subprocess.Popen(words, stderr=subprocess.DEVNULL)
        wait_until(self._listens, "the broker listens")

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False
