"""WFDB records: signals in physical units, each at its own rate.

The `wfdb` library decodes the samples. Headers are parsed here, by PhysioNet's header(5), because
its parser takes what it can of a field and goes on: a gain of 2.5E+02 is 2.5 to it, and µV is V.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc.recordings.source import BLOCK_SAMPLES, MAX_COLUMNS, Cells, Channel, Source
from stream_mc.recordings.units import factor

_MAX_HEADER_BYTES = 2**24
_MAX_PER_FRAME = 2**20
_FLOAT = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"
_RECORD = re.compile(
    r"[^\s/]+(?:/(?P<segments>0*[1-9]\d*))? (?P<signals>\d+)"
    rf"(?: (?P<rate>{_FLOAT})(?:/\S*)?(?: (?P<frames>\d+)(?: .*)?)?)?"
)
_SEGMENT = re.compile(r"(?P<name>[^\s/\\:]+) (?P<frames>\d+)")
_SIGNAL = re.compile(
    r"(?P<file>[^\s/\\:*?\[]+) (?P<format>\d+)(?:x(?P<per_frame>\d+))?(?::(?P<skew>\d+))?"
    rf"(?:\+(?P<offset>\d+))?(?: (?P<gain>{_FLOAT})(?:\((?P<baseline>{_FLOAT})\))?"
    r"(?:/(?P<unit>\S*(?: [^\d\s]+(?= \d+ -?\d))?))?"
    rf"(?P<numbers>(?: {_FLOAT}){{5}}|(?: {_FLOAT}){{0,4}}(?! [-\d]))(?: (?P<name>.*))?)?"
)


@dataclass(frozen=True)
class _Signal:
    """Its physical value is (sample − baseline) / gain."""

    name: str
    file: str
    format: str
    per_frame: int
    skew: int
    offset: int
    gain: float
    baseline: float
    unit: str
    initial: int


@dataclass(frozen=True)
class _Segment:
    signals: list[_Signal]
    frames: int


class Wfdb(Source):
    def __init__(self, path: Path, encoding: str) -> None:
        self._folder, self._encoding = path.absolute().parent, encoding
        record, lines = self._header(path)
        self._rate = _rate(record)
        self.companions: list[Path] = [path]
        if record["segments"]:
            listed = _parsed(lines, int(record["segments"]), _SEGMENT, "segment")
            self._segments = [self._listed(part["name"], int(part["frames"])) for part in listed]
        else:
            self._segments = [self._segment(record, lines, int(record["frames"] or 0))]
        self._layout = next((part.signals for part in self._segments if part.signals), [])
        self._is_variable = bool(record["segments"]) and not self._segments[0].frames
        self.columns = [
            Channel(signal.name or str(i + 1), self._rate * signal.per_frame, signal.unit)
            for i, signal in enumerate(self._layout)
        ]

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        places = [[self._place(part, i) for i in wanted] for part in self._segments]
        per_block = max(BLOCK_SAMPLES // max(signal.per_frame for signal in self._layout), 1)
        done, total = 0, sum(part.frames for part in self._segments)
        for part, found in zip(self._segments, places, strict=True):
            latest = [signal.initial for signal in part.signals]
            for start in range(0, part.frames, per_block):
                frames = min(per_block, part.frames - start)
                present = sorted({place[0] for place in found if place})
                values = self._decode(part, present, start, start + frames, latest)
                done += frames
                self.progress = done / total
                yield [
                    values[place[0]] * place[1]
                    if place
                    else np.full(frames * self._layout[i].per_frame, np.nan)
                    for i, place in zip(wanted, found, strict=True)
                ]

    def _place(self, part: _Segment, i: int) -> tuple[int, float] | None:
        """Where a segment has the record's signal `i`, and the factor to the record's unit."""
        signal, found = self._layout[i], list(range(len(part.signals)))[i : i + 1]
        if self._is_variable:
            namesakes = sum(other.name == signal.name for other in self._layout[:i])
            found = [j for j, s in enumerate(part.signals) if s.name == signal.name][namesakes:]
        if not found or part.signals[found[0]].file == "~":
            return None
        own = part.signals[found[0]]
        if (scale := factor(own.unit, signal.unit)) is None:
            raise ValueError(
                f"the unit of {signal.name!r} changes from {signal.unit} to {own.unit}; "
                "replay its segments one by one"
            )
        if own.per_frame != signal.per_frame:
            raise ValueError(f"the rate of {signal.name!r} changes; replay its segments one by one")
        return found[0], scale

    def _decode(
        self, part: _Segment, wanted: list[int], start: int, stop: int, latest: list[int]
    ) -> dict[int, Floats]:
        """`latest` is each signal's sample before `start`, since format 8 stores differences."""
        from wfdb.io._signal import INVALID_SAMPLE_VALUE, _rd_segment

        signals, values = part.signals, {}
        decoded = _rd_segment(
            file_name=[s.file for s in signals], dir_name=str(self._folder), pn_dir=None,
            fmt=[s.format for s in signals], n_sig=len(signals), sig_len=part.frames,
            byte_offset=[s.offset for s in signals], samps_per_frame=[s.per_frame for s in signals],
            skew=[s.skew for s in signals], init_value=latest, sampfrom=start, sampto=stop,
            channels=wanted, ignore_skew=False,
        )  # fmt: skip
        for j, samples in zip(wanted, decoded, strict=True):
            signal, latest[j] = signals[j], int(samples[-1])
            physical = (samples.astype(float) - signal.baseline) / signal.gain
            values[j] = np.where(samples == INVALID_SAMPLE_VALUE[signal.format], np.nan, physical)
        return values

    def _header(self, path: Path) -> tuple[re.Match[str], list[str]]:
        """The record line, and the lines after it."""
        if path.stat().st_size > _MAX_HEADER_BYTES:
            raise ValueError(f"a WFDB header may have {_MAX_HEADER_BYTES:,} bytes")
        text = path.read_text(self._encoding, "replace")  # comments are in any encoding
        lines = [" ".join(line.split())[:1000] for line in text.splitlines()]
        lines = [line for line in lines if line and not line.startswith("#")]
        return _parsed(lines, 1, _RECORD, "record")[0], lines[1:]

    def _listed(self, name: str, frames: int) -> _Segment:
        if name == "~":
            return _Segment([], frames)
        path = self._folder / f"{name}.hea"
        record, lines = self._header(path)
        self.companions.append(path)
        if not math.isclose(_rate(record), self._rate, rel_tol=1e-6):
            raise ValueError(f"the segment {name} has another rate than {self._rate:g} Hz")
        return (
            self._segment(record, lines, frames) if frames else _Segment(_signals(record, lines), 0)
        )

    def _segment(self, record: re.Match[str], lines: list[str], frames: int) -> _Segment:
        """With `frames` of 0, it is as long as its files."""
        from wfdb.io._signal import BYTES_PER_SAMPLE

        signals, stored = _signals(record, lines), []
        for name in {signal.file for signal in signals} - {"~"}:
            first, *_ = sharing = [signal for signal in signals if signal.file == name]
            if first.format not in BYTES_PER_SAMPLE:
                raise ValueError(f"{name} is in format {first.format}, which is not read")
            self.companions.append(self._folder / name)
            size = (self._folder / name).stat().st_size - first.offset
            if frame := BYTES_PER_SAMPLE[first.format] * sum(s.per_frame for s in sharing):
                stored.append(int(size / frame + 1e-6))  # that of a compressed file is unknown
        if min(stored, default=frames) < frames:
            raise ValueError(
                f"its header promises {frames:,} samples, and its files hold {min(stored):,}; "
                "copy them again, or correct the header"
            )
        if not (frames := frames or min(stored, default=0)) > 0:
            raise ValueError("it has no samples, or does not say how many")
        return _Segment(signals, frames)


def _parsed(lines: list[str], count: int, form: re.Pattern[str], kind: str) -> list[re.Match[str]]:
    if len(lines) < count:
        raise ValueError(f"its header should have {count} {kind} lines, and has {len(lines)}")
    matches = [form.fullmatch(line) for line in lines[:count]]
    if None in matches:
        raise ValueError(f"{lines[matches.index(None)][:80]!r} is not a WFDB {kind} line")
    return [match for match in matches if match]


def _rate(record: re.Match[str]) -> float:
    if (rate := float(record["rate"] or 250)) <= 0:
        raise ValueError(f"its rate must be above 0, not {record['rate']}")
    return rate


def _signals(record: re.Match[str], lines: list[str]) -> list[_Signal]:
    signals = []
    for line in _parsed(lines, int(record["signals"]), _SIGNAL, "signal"):
        numbers = [float(number) for number in (line["numbers"] or "").split()]
        zero = numbers[1] if numbers[1:] else 0.0
        signals.append(
            _Signal(
                name=line["name"] or "",
                file=line["file"],
                format=line["format"],
                per_frame=int(line["per_frame"] or 1) or 1,
                skew=int(line["skew"] or 0),
                offset=int(line["offset"] or 0),
                gain=float(line["gain"] or 0) or 200.0,
                baseline=float(line["baseline"] or zero),
                unit=line["unit"] or "mV",
                initial=int(numbers[2] if numbers[2:] else zero),
            )
        )
    if len(signals) > MAX_COLUMNS or any(
        max(s.per_frame, s.skew) > _MAX_PER_FRAME for s in signals
    ):
        raise ValueError(
            f"it may have {MAX_COLUMNS:,} signals, each with {_MAX_PER_FRAME:,} samples a frame"
        )
    return signals
