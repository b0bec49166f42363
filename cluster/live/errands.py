"""Work on hosts that leaves a cluster's processes alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from cluster.agent import cache, discover, hardware, tasks
from cluster.hosts import bundle
from cluster.hosts.fleet import Fleet, Outcomes
from cluster.hosts.session import Session
from cluster.inventory.model import Host
from cluster.live.site import Site


@dataclass(frozen=True)
class Output:
    exit_code: int | None  # None if the command could not be run
    text: str


def offer_pynvml(session: Session, env: dict[str, str]) -> str:
    """Send NVIDIA's binding if the host has their library and lacks it. Returns its digest."""
    digest, source = bundle.pynvml()
    if session.call(hardware.needs_pynvml, digest, env):
        session.call(hardware.store_pynvml, digest, source)
    return digest


def explore(fleet: Fleet, hosts: list[Host]) -> dict[str, discover.Found]:
    fleet.progress.working("Looking for llama.cpp, GPUs and models")
    return fleet.each(
        hosts, lambda _, session: session.call(discover.look, offer_pynvml(session, {}))
    ).checked()


def run_everywhere(fleet: Fleet, hosts: list[Host], argv: Sequence[str]) -> dict[str, Output]:
    outcomes = fleet.each(hosts, lambda _, session: session.call(tasks.command, list(argv)))
    found = {name: Output(*result) for name, result in outcomes.results.items()}
    for name, failure in outcomes.failures.items():
        found[name] = Output(None, "".join(f"{each.what}\n{each.fix}\n" for each in failure.problems))
    return {
        host.name: found.get(host.name, Output(None, "rpcctl does not log in to it.\n")) for host in hosts
    }


def inspect_caches(site: Site, verify: bool, prune: bool) -> Outcomes[cache.Contents]:
    keep = site.deployment and site.deployment["model"]
    return site.each(
        list(site.cluster.workers),
        lambda _, session, member: session.call(cache.inspect, member, verify, prune, keep),
    )
