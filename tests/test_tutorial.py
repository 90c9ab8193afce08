"""The tutorial's commands run in order, and print what it shows."""

import json
import re
import shlex
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_mc.cli import main
from tests.report.made_up import channels
from tests.service.running import Service

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def make_recording():
    exec(BLOCKS[0][1], {})


def run(line):
    result = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


@contextmanager
def served(line):
    service = Service(*shlex.split(line)[2:])
    try:
        yield service
    finally:
        service.end()


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_commands_print_what_the_page_shows():
    with ExitStack() as running:
        for language, text in BLOCKS:
            if language == "python":
                exec(text, {})
            elif text.startswith("stream-mc serve"):
                service = running.enter_context(served(text))
            elif text.startswith("curl"):
                answers = [json.loads(service.curl(line)) for line in text.splitlines()]
                assert [own["alarm"] for own in answers] == [[False], [True]]
                assert len(answers[0]["forecast"]["chance"]) == 48
                printed = service.get("/incidents").data.decode()
            elif language == "sh" and "--topic" not in text:  # tests/kafka runs those
                printed = run(text)
            elif language == "text":
                for shown in re.split(r"\n|…", text):
                    assert " ".join(shown.split()) in printed
    assert len(Path("tomorrow.csv").read_text().splitlines()) == 1 + 48
    assert Path("tomorrow.png").read_bytes().startswith(b"\x89PNG")
    assert "at this point of its cycle" in str(channels(Path("office.html").read_bytes()))
