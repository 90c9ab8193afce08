"""Text for people to read."""

from collections.abc import Iterator, Sequence

import msgspec


def escaped(text: str) -> str:
    """With its control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def decoded(raw: bytes) -> str:
    """With any bytes that are not UTF-8 spelt out."""
    return raw.decode(errors="backslashreplace")


def printable(text: object, longest: int = 120) -> str:
    r"""Users' text on one short line, with control characters and bare spaces made visible.

    >>> print(printable("a\x1b[2J\n"), printable(" "), printable("abcdefgh", 5))
    a\x1b[2J\n ' ' ab…gh
    """
    text = str(text)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-((longest - 1) // 2) :]}"
    shown = escaped(text)
    return shown if shown.strip() else repr(shown)


def also(names: Sequence[object], most: int = 3) -> str:
    """An afterthought to a sentence, if there are any names.

    >>> also([]), also("abcde")
    ('', ' (also a, b, c, 2 more)')
    """
    shown = [printable(name, 30) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most} more")
    return f" (also {', '.join(shown)})" if shown else ""


def aligned(rows: list[list[str]], numeric: bool = True) -> Iterator[str]:
    """Rows as lines that are never wrapped or cut, whatever the width of the terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        sides = [str.ljust, *[str.rjust if numeric else str.ljust] * len(row)]
        yield "  ".join(side(c, w) for side, c, w in zip(sides, row, widths, strict=False)).rstrip()


def indented_json(data: object) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    return msgspec.json.format(msgspec.json.encode(data)).decode()
