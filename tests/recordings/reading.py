"""Reading a small recording whole."""

import numpy as np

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


def _joined(blocks):
    return Block(
        np.concatenate([block.values for block in blocks]),
        None if blocks[0].times is None else np.concatenate([block.times for block in blocks]),
        {name: np.concatenate([b.inputs[name] for b in blocks]) for name in blocks[0].inputs},
    )
