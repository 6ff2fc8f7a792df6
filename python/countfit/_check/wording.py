"""Small pieces of sentences."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable


def joined(items: Iterable[str], word: str = "and") -> str:
    """As in "a, b and c"."""
    *first, last = items
    return f" {word} ".join(filter(None, [", ".join(first), last]))


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float, digits: int = 0) -> str:
    if digits and 0 < share < 0.001:
        return "under 0.1%"
    return "unknown" if math.isnan(share) else f"{share:.{digits}%}"


def quoted(text: str) -> str:
    """As Python source, without the backticks that mark code in the advice."""
    return json.dumps(text, ensure_ascii=False).replace("`", r"\x60")
