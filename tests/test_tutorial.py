"""The tutorial's commands run in order, and print what it shows."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_mc.cli import main
from tests.report.made_up import channels

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def make_recording():
    exec(BLOCKS[0][1], {})


def run(line):
    piped, _, command = line.rpartition(" | ")
    text = shlex.split(piped)[1].replace(r"\n", "\n") if piped else None
    result = CliRunner().invoke(main, shlex.split(command)[1:], text, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_commands_print_what_the_page_shows():
    make_recording()
    for language, text in BLOCKS:
        if language == "python" and "weather.csv" in text:
            exec(text, {})
        elif language == "sh" and "--topic" not in text:  # tests/kafka runs those
            printed = run(text)
        elif language == "text":
            for shown in re.split(r"\n|…", text):
                assert " ".join(shown.split()) in printed
    assert len(Path("tomorrow.csv").read_text().splitlines()) == 1 + 48
    assert Path("tomorrow.png").read_bytes().startswith(b"\x89PNG")
    assert "at this point of its cycle" in str(channels(Path("office.html").read_bytes()))
