"""What the tests ask of a browser. `chromium.py` and `firefox.py` each speak one's protocol."""

import os
import shutil

import pytest

PATIENCE = 120  # seconds, so that a hung browser fails the test
DESKTOP, PHONE = (1280, 900), (375, 667)


def program(*names):
    path = f"{os.environ['PATH']}:/usr/sbin"
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return found


class Browser:
    """A subclass sends commands, reads messages, and turns input into its own events."""

    SCROLLS_BY_TOUCH = LISTS_FILES = True

    def __init__(self):
        self._sent, self._events = 0, []

    def call(self, method, **params):
        self._sent += 1
        self._send({"id": self._sent, "method": method, "params": params})
        while (answer := self._read()).get("id") != self._sent:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def click(self, selector):
        """Click an element, and wait for what its handler draws."""
        self.evaluate(f"Promise.resolve(find({selector!r}).onclick()).then(() => null)")

    def until(self, condition):
        self.evaluate(
            f"new Promise(function poll(done) {{ ({condition}) ? done() : "
            "setTimeout(poll, 20, done) })"
        )

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({selector!r})].map((element) => element.textContent)"
        )

    def box(self, selector):
        return self.evaluate(f"find({selector!r}).getBoundingClientRect().toJSON()")

    def centre(self, selector):
        box = self.box(selector)
        return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)

    def _seen(self, *methods):
        return [event["params"] for event in self._events if event["method"] in methods]

    def _read(self):
        message = self._receive()
        if "method" in message:
            self._events.append(message)
        return message
