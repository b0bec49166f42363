"""Guesses what a misspelt name was meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest(word: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    return next(iter(get_close_matches(word.lower().replace("-", "_"), list(known), 1, cutoff)), None)
