import json
from types import SimpleNamespace

from stream_mc.messages.logs import log


def test_a_line_is_written_in_one_piece_so_that_threads_cannot_part_it(monkeypatch):
    pieces = []
    stderr = SimpleNamespace(write=pieces.append, flush=lambda: None, isatty=lambda: False)
    monkeypatch.setattr("sys.stderr", stderr)
    log.info("serving")
    (line,) = pieces
    assert (json.loads(line)["event"], line[-1]) == ("serving", "\n")
