"""Reads YAML and JSON into nodes that know their lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from cluster.errors import BadInput, Problem
from cluster.inventory.values import Origin, Value, Variables

LARGEST_FILE = 8 << 20
MOST_NODES = 200_000
DEEPEST = 100
UNQUOTED = "{{"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SURROGATES = re.compile(r"\\ud[89ab]..\\ud[c-f]..")
_TAG = "tag:yaml.org,2002:"
OnDuplicate = Callable[[str, Origin, Origin], None]


class Encrypted(str):
    """A `!vault` value. It is an error only where it is used."""


class Unsafe(str):
    """An `!unsafe` value, which is never evaluated."""


# How `ansible-inventory --list` writes them.
_JSON_TAGS: dict[str, type[str]] = {"__ansible_vault": Encrypted, "__ansible_unsafe": Unsafe}


def decode(raw: bytes, name: str) -> str:
    """Text as editors save it: any byte-order mark, any line end."""
    if len(raw) > LARGEST_FILE:
        raise BadInput(f"{name} is larger than {LARGEST_FILE >> 20} MiB.", "Is it the right file?")
    encoding = "utf-8-sig"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in raw[:2]:
        encoding = "utf-16-le" if raw[0] else "utf-16-be"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: this is not UTF-8 text.", "Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(LARGEST_FILE + 1), str(path))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None


def is_null(node: yaml.Node | None) -> bool:
    return node is None or node.tag == _TAG + "null"


class Document:
    """One file. Slips that leave the rest readable are added to `problems`."""

    def __init__(
        self,
        text: str,
        name: str,
        folder: Path,
        problems: list[Problem],
        on_duplicate_variable: OnDuplicate | None = None,
    ) -> None:
        self.name, self.folder, self.problems = name, folder, problems
        self.on_duplicate_variable = on_duplicate_variable or self.duplicate
        self.constructor = yaml.constructor.SafeConstructor()
        self.nodes_left = MOST_NODES
        try:
            # JSON writes rare characters as surrogate pairs, which YAML forbids.
            text = (
                _SURROGATES.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
                if text.startswith("{")
                else text
            )
            self._check_depth(text)
            self.root: yaml.Node | None = yaml.compose(text, _Loader)
        except yaml.YAMLError as error:
            raise self._explain(error, text.split("\n")) from None

    def _check_depth(self, text: str) -> None:
        # libyaml's composer overflows the C stack where Python would raise.
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > DEEPEST:
                raise BadInput(f"{self.name} is nested more than {DEEPEST} deep.", "Is it the right file?")

    def _explain(self, error: yaml.YAMLError, lines: list[str]) -> BadInput:
        mark = getattr(error, "problem_mark", None)
        number = min(mark.line + 1, len(lines)) if mark else None
        tabbed = [at for at, line in enumerate(lines, 1) if "\t" in line[: len(line) - len(line.lstrip())]]
        if number in tabbed:
            fix = "Indent with spaces."
            return BadInput.of(
                Origin(self.name, at).problem("YAML allows no tab here.", fix) for at in tabbed[:20]
            )
        fix = "Check the indentation, colons and quotes on that line and the one before."
        if number and "{{" in lines[number - 1]:
            fix = 'A value that begins with {{ needs quotes: "{{ name }}".'
        if odd := [at for at, line in enumerate(lines[:number], 1) if re.search(r"(^ *|:)\xa0|^```", line)]:
            number, fix = odd[0], "Remove the no-break space or the ``` that came with pasting that line."
        why = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
        return BadInput(f"{Origin(self.name, number)}: this is not valid YAML: {why}.", fix)

    def origin(self, node: yaml.Node) -> Origin:
        return Origin(self.name, node.start_mark.line + 1, self.folder)

    def _spend(self, depth: int) -> None:
        self.nodes_left -= 1
        if self.nodes_left < 0 or depth > DEEPEST:
            raise BadInput(
                f"{self.name}: its aliases expand without end, or to more than {MOST_NODES:,} values.",
                "Look for an alias that refers to itself or to other aliases.",
            )

    def entries(
        self, node: yaml.Node | None, what: str, depth: int = 0, are_variables: bool = False
    ) -> list[tuple[str, yaml.Node, Origin]]:
        """The keys of a mapping, with merges (`<<`) applied. An empty node has none."""
        self._spend(depth)
        if node is None or is_null(node):
            return []
        if not isinstance(node, yaml.MappingNode):
            fix = "Write each entry as `name:` on a line of its own, with no dash before it."
            self.problems.append(self.origin(node).problem(f"{what} must be a mapping.", fix))
            return []
        merged: dict[str, tuple[str, yaml.Node, Origin]] = {}
        own: dict[str, tuple[str, yaml.Node, Origin]] = {}
        for key, value in node.value:
            self._spend(depth)
            if key.tag == _TAG + "merge":
                for source in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                    merged.update((entry[0], entry) for entry in self.entries(source, "a merge", depth + 1))
            elif not isinstance(key, yaml.ScalarNode):
                # Unquoted `{{ name }}` reads as a mapping in a mapping. It is a slip only where it is used.
                own[UNQUOTED] = UNQUOTED, key, self.origin(key)
            else:
                if key.value in own:
                    note = self.on_duplicate_variable if are_variables else self.duplicate
                    note(key.value, own[key.value][2], self.origin(key))
                own[key.value] = key.value, value, self.origin(key)
        return list((merged | own).values())

    def duplicate(self, key: str, first: Origin, second: Origin) -> None:
        self.problems.append(
            second.problem(f"{key} is already given on line {first.line}.", "Keep one of the two.")
        )

    def _both(self, node: yaml.Node, depth: int) -> tuple[Any, Any]:
        self._spend(depth)
        if isinstance(node, yaml.SequenceNode):
            items = [self._both(item, depth + 1) for item in node.value]
            return [item[0] for item in items], [item[1] for item in items]
        if isinstance(node, yaml.MappingNode):
            pairs = {
                key: self._both(value, depth + 1) for key, value, _ in self.entries(node, "it", depth, True)
            }
            if len(pairs) == 1 and (wrapper := _JSON_TAGS.get(next(iter(pairs)))):
                text = wrapper(next(iter(pairs.values()))[1])
                return text, text
            return {key: pair[0] for key, pair in pairs.items()}, {
                key: pair[1] for key, pair in pairs.items()
            }
        if is_null(node):
            return None, None
        if node.tag in (_TAG + "int", _TAG + "float", _TAG + "bool"):
            try:
                return self.constructor.yaml_constructors[node.tag](self.constructor, node), node.value
            except (ValueError, KeyError):
                pass
        kind = {"!vault": Encrypted, "!unsafe": Unsafe}.get(node.tag, str)
        return kind(node.value), kind(node.value)

    def value(self, node: yaml.Node, origin: Origin) -> Value:
        return Value(*self._both(node, 0), origin)

    def variables(self, node: yaml.Node | None, what: str) -> Variables:
        return {key: self.value(value, origin) for key, value, origin in self.entries(node, what, 0, True)}

    def items(self, node: yaml.Node | None, what: str) -> Iterator[yaml.Node]:
        if isinstance(node, yaml.SequenceNode):
            yield from node.value
        elif node is not None and not is_null(node):
            self.problems.append(
                self.origin(node).problem(f"{what} must be a list.", "Begin each item with `- `.")
            )
