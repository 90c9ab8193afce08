"""Units that measure one quantity at different scales, such as W and kW."""

import re
import unicodedata

_PREFIXES = {
    "": 1.0, "p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3,
    "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30,
    "Ti": 2.0**40,
}  # fmt: skip
_BASES = "W|Wh|Wp|V|v|A|Ah|VA|VAr|var|Hz|Pa|bar|g|m|s|l|L|J|N|T|S|Sv|lx|Ω|[Oo]hm|B|b|bit|[bB]ps"
_PREFIXED = re.compile(rf"({'|'.join(_PREFIXES)})((?:{_BASES})(?:/.+)?)")
_OTHERS = {
    "min": (60.0, "s"), "mins": (60.0, "s"), "hour": (3600.0, "s"), "hours": (3600.0, "s"),
    "k": (1e3, ""), "K": (1e3, ""), "M": (1e6, ""), "Mil": (1e6, ""), "Bil": (1e9, ""),
}  # fmt: skip


def split_unit(unit: str) -> tuple[float, str]:
    """A unit as a multiple of its base.

    >>> split_unit("kWh"), split_unit("µg/m³"), split_unit("mmHg")
    ((1000.0, 'Wh'), (1e-06, 'g/m3'), (1.0, 'mmHg'))
    """
    unit = unicodedata.normalize("NFKC", unit).strip()
    if unit not in _OTHERS and (match := _PREFIXED.fullmatch(unit)):
        return _PREFIXES[match[1]], match[2]
    return _OTHERS.get(unit, (1.0, unit))


def factor(unit: str, target: str) -> float | None:
    """What turns a number in `unit` into one in `target`. None if they are not of one quantity."""
    (size, base), (target_size, target_base) = split_unit(unit), split_unit(target)
    return size / target_size if base == target_base else None


def unit_in(name: str) -> str:
    """The unit in a column's name. What is in brackets may also be a phase, a place or a remark.

    >>> [unit_in(own) for own in ("Energy Wh (A)", "Load [MW] (NL)", "Current (A)", "Voltage (A)")]
    ['Wh', 'MW', 'A', '']
    """
    bracketed = re.findall(r"(\[| ?\()([^\s\[\]()]{1,12})[])](\s*$)?", name + " ")
    words = [own for own in re.split(r"[\s_]+", name)[1:] if own[1:] and _PREFIXED.fullmatch(own)]
    phases = "[ABC]|L[123]" if words or re.search("(?i)energy|power|volt", name) else "L[123]"
    for opening, own, is_last in sorted(bracketed, key=lambda found: found[0] != "["):
        is_known = _PREFIXED.fullmatch(own) or re.search("[°%/]", own)
        is_place = not is_known and re.fullmatch(r"[A-Z]{2}" + r"\w*" * (opening == "("), own)
        if (is_known or is_last) and (
            opening == "[" or not (is_place or re.fullmatch(phases, own))
        ):
            return str(own)
    return words[-1] if words and bracketed else ""
