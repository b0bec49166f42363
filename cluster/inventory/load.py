"""Turns a graph into a cluster with typed settings, and reports every slip in one pass."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cluster.errors import BadInput
from cluster.inventory import kinds, patterns
from cluster.inventory.graph import Graph
from cluster.inventory.model import Cluster, Host
from cluster.inventory.settings import VARIABLES, Settings
from cluster.inventory.slips import nearest
from cluster.inventory.sources import read_graph
from cluster.inventory.values import Origin, Value


class _Loader:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.problems = graph, graph.problems

    def parse(self, name: str, value: Value) -> Any:
        """A variable's typed value; None if it is empty or wrong."""
        variable = VARIABLES[name]
        if value.spelled in (None, ""):
            return None
        try:
            return variable.kind.parse(value.spelled)
        except ValueError:
            shown = (
                "that" if variable.is_secret or name.endswith(("_env", "_args")) else f"{value.spelled!r:.60}"
            )
            self.problems.append(
                value.origin.problem(f"{name} cannot be {shown}.", f"Give {variable.kind.expected}.")
            )
            return None

    def select(self, variable: str) -> tuple[str, list[str]]:
        graph = self.graph
        layers = [graph.extra]
        for node in (*graph.groups.values(), *graph.hosts.values()):
            layers += [node.file_variables, node.variables]
        given = next((layer[variable] for layer in layers if variable in layer), None)
        pattern = (given and self.parse(variable, given)) or getattr(Settings(), variable)
        return pattern, patterns.select(pattern, graph.hosts, graph.groups, graph.members)

    def host(self, name: str, is_head: bool) -> Host:
        variables, values, origins = self.graph.variables(name), {}, {}
        for key, variable in VARIABLES.items():
            # As in Ansible, the more specific `ansible_ssh_*` spelling wins.
            spelling = max(
                (each for each in (key, *variable.aliases) if each in variables), key=len, default=None
            )
            applies = is_head or variable.scope != "head"
            if spelling and applies and (parsed := self.parse(key, variables[spelling])) is not None:
                values[key], origins[key] = parsed, variables[spelling].origin
        return _anchor_paths(Host(name, Settings(**values), origins, self.graph.hosts[name].origin))

    def share(self, hosts: list[Host]) -> list[Host]:
        """A variable of the whole cluster may be set on any of its hosts, so long as they agree."""
        shared: dict[str, Any] = {}
        origins: dict[str, Origin] = {}
        for key in (key for key, variable in VARIABLES.items() if variable.scope == "cluster"):
            given = {getattr(host.settings, key): host.origins[key] for host in hosts if key in host.origins}
            for value, origin in given.items():
                if key in shared:
                    what = f"{key} is {value} here, and {shared[key]} at {origins[key]}."
                    self.problems.append(origin.problem(what, "It holds for the whole cluster: set it once."))
                else:
                    shared[key], origins[key] = value, origin
        return [
            replace(host, settings=replace(host.settings, **shared), origins=host.origins | origins)
            for host in hosts
        ]

    def check_roles(
        self, head_pattern: str, heads: list[str], workers_pattern: str, workers: list[str]
    ) -> None:
        graph, top = self.graph, self.graph.groups["all"].origin
        for role, pattern, found in (("head", head_pattern, heads), ("workers", workers_pattern, workers)):
            meant = None if found or pattern in graph.groups else nearest(pattern, graph.groups)
            if meant:
                fix = f"Rename it to {pattern}, or set rpcctl_{role}_group: {meant}."
                what = f"there is a group {meant}, and none called {pattern}."
                self.problems.append(graph.groups[meant].origin.problem(what, fix))
            elif not found and (role == "head" or pattern != role):
                fix = (
                    f"Put {'one host' if role == 'head' else 'hosts'} in a group `{role}`, "
                    f"or set rpcctl_{role}_group."
                )
                self.problems.append(top.problem(f"no host matches `{pattern}`, so there is no {role}.", fix))
        if len(heads) > 1:
            what = f"a cluster has one head, and `{head_pattern}` has {len(heads)}: {', '.join(heads[:5])}."
            self.problems.append(graph.hosts[heads[1]].origin.problem(what, "Move the others to `workers`."))

    def is_particular(self, host: str, variable: str) -> bool:
        """Set for this host or one of its groups, rather than for all hosts."""
        nodes = [*self.graph.groups_of(host)[1:], self.graph.hosts[host]]
        return any(variable in node.variables or variable in node.file_variables for node in nodes)

    def cluster(self, source: Path | None) -> Cluster:
        (head_pattern, heads), (workers_pattern, workers) = map(
            self.select, ("rpcctl_head_group", "rpcctl_workers_group")
        )
        self.check_roles(head_pattern, heads, workers_pattern, workers)
        names = dict.fromkeys(heads + workers)
        hosts = {host.name: host for host in self.share([self.host(name, name in heads) for name in names])}
        BadInput.raise_any(self.problems)
        head = hosts[heads[0]]
        if head.settings.rpc_cpu_workers and (
            not workers or self.is_particular(head.name, "rpc_cpu_workers")
        ):
            workers = list(dict.fromkeys([*workers, head.name]))
        groups = {
            group: [name for name in self.graph.members(group) if name in hosts]
            for group in self.graph.groups
        }
        groups = {group: members for group, members in groups.items() if members and group != "all"}
        return Cluster(head, tuple(hosts[name] for name in workers), groups, source)


def _anchor_paths(host: Host) -> Host:
    """A relative path on this machine starts at the inventory, so that it works from any folder."""
    anchored = {}
    for key, origin in host.origins.items():
        path, variable = getattr(host.settings, key), VARIABLES[key]
        is_here = host.is_local or variable.scope == "connection"
        if (
            variable.kind is kinds.PATH
            and is_here
            and origin.folder
            and not path.startswith(("~", "/", "hf:"))
        ):
            starts = [origin.folder, Path.cwd()]
            start = next((folder for folder in starts if os.path.exists(folder / path)), origin.folder)
            anchored[key] = os.path.normpath(start / path)
    return replace(host, settings=replace(host.settings, **anchored)) if anchored else host


def load(source: str, extra: Sequence[str] = ()) -> Cluster:
    """The cluster that an inventory describes. `extra` holds the `-e` options."""
    return _Loader(read_graph(source, extra)).cluster(Path(source).expanduser().absolute())
