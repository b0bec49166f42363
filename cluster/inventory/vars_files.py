"""`group_vars/` and `host_vars/`."""

import os
from collections.abc import Iterator
from pathlib import Path

from cluster.errors import BadInput
from cluster.inventory.graph import Graph, Node
from cluster.inventory.yaml_file import Document, read_text

EXTENSIONS = ("", ".yml", ".yaml", ".json")


def _files(path: Path, depth: int = 0) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()) if depth < 20 else ():
        if not child.name.startswith(".") and not child.name.endswith("~") and child.suffix in EXTENSIONS:
            yield from _files(child, depth + 1)


def _read(graph: Graph, node: Node, path: Path, name: str, folder: Path) -> None:
    text = read_text(path)
    if text.startswith("$ANSIBLE_VAULT"):
        node.encrypted_files.append(name)
        return
    document = Document(text, name, folder, node.problems, graph.note_duplicate)
    node.file_variables.update(document.variables(document.root, "a file of variables"))


def read(graph: Graph, shown: Path) -> None:
    """Slips stay with their host or group, and count only if that is part of the cluster."""
    for kind, nodes in (("group_vars", graph.groups), ("host_vars", graph.hosts)):
        folder = shown.expanduser() / kind
        present = set(os.listdir(folder)) if folder.is_dir() else set()
        for node in nodes.values() if present else ():
            first = next((node.name + ending for ending in EXTENSIONS if node.name + ending in present), None)
            for path in _files(folder / first) if first else ():
                try:
                    _read(graph, node, path, str(path), folder.parent.absolute())
                except BadInput as error:
                    node.problems += error.problems
