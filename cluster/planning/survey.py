"""Everything that a plan is made from."""

from dataclasses import dataclass, field

from cluster.agent.builds import Build, HeadBuild
from cluster.agent.facts import Facts, HeadFacts
from cluster.agent.identity import Greeting
from cluster.agent.observe import Observation, Process
from cluster.inventory.model import Cluster, Host
from cluster.planning.deployment import Ledger


@dataclass(frozen=True)
class Survey:
    cluster: Cluster
    greetings: dict[str, Greeting]
    facts: dict[str, Facts]
    seen: dict[str, Observation] = field(default_factory=dict)
    ledger: Ledger | None = None

    @property
    def head(self) -> HeadFacts:
        facts = self.facts[self.cluster.head.name]["head"]
        assert facts, "a head without facts is reported when they are gathered"
        return facts

    @property
    def head_build(self) -> HeadBuild:
        return self.head["build"]

    def worker_build(self, host: Host) -> Build:
        build = self.facts[host.name]["worker"]
        assert build, "a worker host without a build is reported when its facts are gathered"
        return build

    def place(self, host: Host) -> str:
        return self.greetings[host.name]["place"]

    def living(self, host: str) -> dict[str, Process]:
        processes = self.seen[host]["processes"] if host in self.seen else {}
        return {name: process for name, process in processes.items() if process["state"] != "ended"}
