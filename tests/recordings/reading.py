"""Reading a small recording whole."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd

from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings import Block, open_recording


def whole(path, labels=False, **settings):
    """The recording, and one block for each of its channels."""
    recording = open_recording(path, RecordingSettings(**settings), labels=labels)
    return recording, [_joined(blocks) for blocks in zip(*recording.blocks(), strict=True)]


def read(folder, content, name="log.csv", **settings):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    recording, (block,) = whole(path, **settings)
    return recording, block


def piped(monkeypatch, content, **settings):
    """The same from standard input, which gives a line at a time."""
    lines = io.BytesIO(content.encode() if isinstance(content, str) else content)
    pipe = SimpleNamespace(read1=lambda size: lines.readline(min(size, 2**16)))
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=pipe))
    recording, (block,) = whole("-", **settings)
    return recording, block


def read_exactly(file, **options):
    """By default, pandas 2 may round a number's last bit wrongly."""
    return pd.read_csv(file, float_precision="round_trip", **options)


def _joined(blocks):
    return Block(
        np.concatenate([block.values for block in blocks]),
        None if blocks[0].times is None else np.concatenate([block.times for block in blocks]),
        {name: np.concatenate([b.inputs[name] for b in blocks]) for name in blocks[0].inputs},
        None if blocks[0].keys is None else np.concatenate([block.keys for block in blocks]),
        None if blocks[0].offsets is None else np.concatenate([block.offsets for block in blocks]),
    )
