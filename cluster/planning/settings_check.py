"""Mistakes that show in the settings alone, before any host is contacted."""

from collections.abc import Iterator

from cluster.errors import BadInput, Problem
from cluster.inventory.model import Cluster, Host
from cluster.llamacpp import flags


def _conflicts(host: Host, variable: str, found: Iterator[tuple[str, str]]) -> Iterator[Problem]:
    for word, advice in found:
        yield Problem(f"{variable} cannot have {word}{host.where(variable)}.", advice)


def check_settings(cluster: Cluster) -> None:
    head, given = cluster.head, cluster.settings
    problems = [
        *_conflicts(head, "llama_args", flags.head_conflicts(given.llama_args)),
        *_conflicts(head, "llama_env", flags.conflicts(flags.HEAD, list(given.llama_env))),
    ]
    for host in cluster.workers:
        problems += _conflicts(host, "rpc_args", flags.conflicts(flags.WORKER, host.settings.rpc_args))
        problems += _conflicts(host, "rpc_env", flags.conflicts(flags.WORKER, list(host.settings.rpc_env)))
    if not given.llama_model:
        problems.append(
            Problem(
                "There is no llama_model.", f"Give the path of a GGUF file there{head.where()}.", head.name
            )
        )
    BadInput.raise_any(problems)
