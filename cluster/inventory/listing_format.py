"""The output of `ansible-inventory --list`, which stands for any dynamic inventory."""

import yaml

from cluster.inventory.graph import Graph
from cluster.inventory.yaml_file import Document


def is_listing(document: Document) -> bool:
    return isinstance(document.root, yaml.MappingNode) and any(
        key.value == "_meta" for key, _ in document.root.value
    )


def read(graph: Graph, document: Document) -> None:
    groups = {name: (node, origin) for name, node, origin in document.entries(document.root, "a listing")}
    meta = {key: node for key, node, _ in document.entries(groups.pop("_meta")[0], "_meta")}
    for name, (node, origin) in groups.items():
        graph.group(name, origin)
        for section, body, _ in document.entries(node, f"the group {name}"):
            if section == "vars":
                graph.groups[name].variables.update(document.variables(body, f"`vars` of {name}"))
                continue
            for item in document.items(body, f"`{section}` of {name}"):
                if section == "children":
                    graph.add_child(name, str(item.value), document.origin(item))
                else:
                    graph.add_hosts(name, str(item.value), {}, document.origin(item))
    for name, node, _ in document.entries(meta.get("hostvars"), "hostvars"):
        if name in graph.hosts:
            graph.hosts[name].variables.update(document.variables(node, f"the host {name}"))
