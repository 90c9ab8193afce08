"""Headless Chromium, driven over the pipe of its DevTools protocol."""

import base64
import json
import os
import select
import subprocess

from tests.report.browser import PATIENCE, Browser, program

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
    # On a busy machine, input that comes before a page's first frame would be lost.
    "--allow-pre-commit-input",
    "--disable-features=PaintHolding",
]


class Chromium(Browser):
    def __init__(self, profile):
        super().__init__()
        found = program("chromium", "chromium-browser", "google-chrome")
        flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        self._process = subprocess.Popen(
            # The protocol is read from descriptor 3 and answered on 4.
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", found, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._unread, self._session = b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self._session = {}
        self.call("Browser.close")
        self._process.communicate(timeout=PATIENCE)

    def resize(self, width, height, touch=False):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": touch}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setTouchEmulationEnabled", enabled=touch, maxTouchPoints=2)

    def set_zone(self, zone):
        self.call("Emulation.setTimezoneOverride", timezoneId=zone)

    def open(self, url):
        self.call("Page.navigate", url="about:blank")  # or a new fragment would load nothing
        self.until("document.readyState === 'complete' && !window.Plotly")
        self._events.clear()
        self.call("Page.navigate", url=url)
        while not self._seen("Page.loadEventFired"):
            self._read()
        self.evaluate("ready")

    def evaluate(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def point(self, x, y):
        self._mouse("Moved", x, y)

    def drag(self, *path):
        """Press, move and release. A path of one spot is a click."""
        self._mouse("Pressed", *path[0], button="left", clickCount=1)
        for spot in path[1:]:
            self._mouse("Moved", *spot, button="left", buttons=1)
        self._mouse("Released", *path[-1], button="left", clickCount=1)

    def touch(self, *paths):
        """Move a finger along each path, all at once, when what it aims at has been drawn."""
        self.evaluate("new Promise((on) => requestAnimationFrame(() => requestAnimationFrame(on)))")
        for i, spots in enumerate(zip(*paths, strict=True)):
            points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(spots)]
            kind = "touchMove" if i else "touchStart"
            self.call("Input.dispatchTouchEvent", type=kind, touchPoints=points)
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    @property
    def complaints(self):
        """Every exception, console message and blocked request since the page was opened."""
        return self._seen("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def _mouse(self, kind, x, y, **more):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **more)

    def _send(self, message):
        self._process.stdin.write(json.dumps(message | self._session).encode() + b"\0")
        self._process.stdin.flush()

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium hangs"
            more = os.read(self._process.stdout.fileno(), 2**20)
            assert more, "Chromium has ended"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        return json.loads(text)
