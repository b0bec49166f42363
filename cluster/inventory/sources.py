"""From what is named on the command line to a graph of hosts and groups."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from cluster.errors import BadInput
from cluster.inventory import yaml_format
from cluster.inventory.graph import Graph
from cluster.inventory.values import Origin, Value, Variables
from cluster.inventory.yaml_file import Document, read_text


def _extra_variables(graph: Graph, option: str) -> Variables:
    """One `-e`: `KEY=VALUE ...`, a YAML or JSON mapping, or `@FILE`."""
    if option.startswith(("@", "{")):
        path = Path(option[1:]).expanduser()
        text, name = (read_text(path), str(path)) if option[0] == "@" else (option, "-e")
        document = Document(text, name, Path.cwd(), graph.problems)
        return document.variables(document.root, "it")
    key, equals, whole = option.partition("=")
    if not equals or not key or " " in key:
        raise BadInput(f"-e {key} gives no value.", "Write -e KEY=VALUE, -e '{KEY: VALUE}' or -e @FILE.")
    try:
        words = [word.partition("=") for word in shlex.split(option)]
    except ValueError:
        words = [("", "", "")]
    # Spaces separate variables only if every part is one: a path or a list of flags stays whole.
    if not all(name.isidentifier() and equals for name, equals, _ in words):
        words = [(key, "=", whole)]
    return {name: Value(text, text, Origin("-e", folder=Path.cwd())) for name, _, text in words}


def read_graph(source: str, extra: Sequence[str] = ()) -> Graph:
    path, graph = Path(source).expanduser(), Graph(Origin(source))
    yaml_format.read(graph, Document(read_text(path), source, path.absolute().parent, graph.problems))
    for option in extra:
        graph.extra.update(_extra_variables(graph, option))
    graph.finish()
    return graph
