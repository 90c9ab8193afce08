"""Text as an input."""

MAX_VALUES = 32
"""Of one category."""
LONGEST_TEXT = 256


def category(text: str) -> str:
    """
    >>> category(" Heat") == category("heat")
    True
    """
    return text.strip().casefold()[:LONGEST_TEXT]
