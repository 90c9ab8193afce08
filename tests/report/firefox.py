"""Headless Firefox, driven by WebDriver BiDi."""

import base64
import json
import subprocess
import time

from websockets.sync.client import connect

from tests.report.browser import PATIENCE, Browser, program

KEYS = {"ArrowRight": "\ue014"}


class Firefox(Browser):
    SCROLLS_BY_TOUCH = False
    """Its made-up touches reach the page, but not the part of the browser that scrolls."""
    LISTS_FILES = False
    """Opening the page itself is not among its `requests`."""

    def __init__(self, profile):
        super().__init__()
        flags = ["--headless", "--offline", "--remote-debugging-port=0", "--profile", str(profile)]
        self._process = subprocess.Popen(
            [program("firefox-esr", "firefox"), *flags],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        address, deadline = profile / "WebDriverBiDiServer.json", time.monotonic() + PATIENCE
        while not (address.exists() and address.read_text().rstrip().endswith("}")):
            assert time.monotonic() < deadline, "Firefox does not start"
            time.sleep(0.1)
        url = "ws://{ws_host}:{ws_port}/session".format(**json.loads(address.read_text()))
        self._socket = connect(url, max_size=None, proxy=None, ping_interval=None).__enter__()
        self.call("session.new", capabilities={})
        self._users = [self.call("browser.createUserContext")["userContext"]]
        self._page = self._new_tab()
        events = ["log.entryAdded", "network.beforeRequestSent"]
        self.call("session.subscribe", events=events, userContexts=self._users)

    def close(self):
        self.call("browser.close")
        self._socket.close()
        self._process.wait(PATIENCE)

    def resize(self, width, height, touch=False):
        size = {"width": width, "height": height}
        self.call("browsingContext.setViewport", userContexts=self._users, viewport=size)

    def set_zone(self, zone):
        self.call("emulation.setTimezoneOverride", timezone=zone, userContexts=self._users)

    def open(self, url):
        # A visit to about:blank would not do: Firefox reports it as complete too early, and on a
        # busy machine it then replaces the next page.
        self.call("browsingContext.close", context=self._page)
        self._page = self._new_tab()
        self._events.clear()
        self.call("browsingContext.navigate", context=self._page, url=url, wait="complete")
        self.evaluate("ready")

    def evaluate(self, expression):
        answer = self.call(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then((v) => JSON.stringify(v ?? null))",
            target={"context": self._page},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def screenshot(self):
        answer = self.call("browsingContext.captureScreenshot", context=self._page)
        return base64.b64decode(answer["data"])

    def press(self, key):
        strokes = [{"type": kind, "value": KEYS.get(key, key)} for kind in ("keyDown", "keyUp")]
        self._act({"type": "key", "id": "keys", "actions": strokes})

    def point(self, x, y):
        self._act(_pointer("mouse", "mouse", [_move(x, y)]))

    def drag(self, *path):
        self._act(_pointer("mouse", "mouse", _stroke(path)))

    def touch(self, *paths):
        self._act(*(_pointer("touch", f"finger {i}", _stroke(own)) for i, own in enumerate(paths)))

    @property
    def complaints(self):
        return self._seen("log.entryAdded")

    @property
    def requests(self):
        urls = (event["request"]["url"] for event in self._seen("network.beforeRequestSent"))
        return [url for url in urls if not url.startswith("data:")]

    def _new_tab(self):
        return self.call("browsingContext.create", type="tab", userContext=self._users[0])[
            "context"
        ]

    def _act(self, *sources):
        self.call("input.performActions", context=self._page, actions=sources)

    def _send(self, message):
        self._socket.send(json.dumps(message))

    def _receive(self):
        return json.loads(self._socket.recv(PATIENCE))


def _pointer(kind, name, actions):
    return {"type": "pointer", "id": name, "parameters": {"pointerType": kind}, "actions": actions}


def _move(x, y):
    return {"type": "pointerMove", "x": x, "y": y}


def _stroke(path):
    first, *others = (_move(*spot) for spot in path)
    return [
        first,
        {"type": "pointerDown", "button": 0},
        *others,
        {"type": "pointerUp", "button": 0},
    ]
