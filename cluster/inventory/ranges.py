"""Host entries as Ansible writes them: `gpu[01:03].example:2222`."""

import re
import string

MOST_HOSTS = 10_000
_RANGE = re.compile(r"\[(\d*|[a-zA-Z]):(\d+|[a-zA-Z])(?::(\d+))?\]")


def split_port(entry: str) -> tuple[str, int | None]:
    if bracketed := re.fullmatch(r"\[([0-9a-fA-F:.]*:[0-9a-fA-F:.]*:[0-9a-fA-F:.]*)\]:(\d+)", entry):
        return bracketed[1], int(bracketed[2])
    # With more colons than one, outside ranges, it is an IPv6 address.
    if _RANGE.sub("", entry).count(":") == 1 and (plain := re.fullmatch(r"(.+):(\d+)", entry)):
        return plain[1], int(plain[2])
    return entry, None


def _steps(first: str, last: str, stride: int) -> list[str]:
    if first.isalpha() != last.isalpha():
        raise ValueError("mixes letters and numbers")
    if first.isalpha():
        start, end = string.ascii_letters.index(first), string.ascii_letters.index(last)
    else:
        start, end = int(first or 0), int(last)
    if start > end or stride < 1:
        raise ValueError("runs backwards")
    if (end - start) // stride >= MOST_HOSTS:
        raise ValueError(f"makes more than {MOST_HOSTS:,} hosts")
    if first.isalpha():
        return list(string.ascii_letters[start : end + 1 : stride])
    width = len(first) if len(first) > 1 and first.startswith("0") else 0
    if width and width != len(last):
        raise ValueError("has ends of unequal width")
    return [str(number).zfill(width) for number in range(start, end + 1, stride)]


def expand(entry: str) -> list[str]:
    """The names that an entry stands for. A ValueError says what is wrong with its range."""
    names, rest = [""], entry
    while found := _RANGE.search(rest):
        steps = _steps(found[1], found[2], int(found[3] or 1))
        if len(names) * len(steps) > MOST_HOSTS:
            raise ValueError(f"makes more than {MOST_HOSTS:,} hosts")
        names = [name + rest[: found.start()] + step for name in names for step in steps]
        rest = rest[found.end() :]
    if "[" in names[0] + rest or "]" in names[0] + rest:
        raise ValueError("is not of the form [1:3]")
    return [name + rest for name in names]
