"""Arguments that several commands share, so that the same thing has the same flag everywhere."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_TARGET_HELP = "An inventory, or the name of a cluster that was started from here."

Inventory = Annotated[
    str | None,
    Argument(
        metavar="[INVENTORY]",
        help="An Ansible inventory with groups `head` and `workers`; - for stdin. Else inventory.yaml.",
    ),
]
Target = Annotated[
    str | None,
    Argument(metavar="[CLUSTER]", help=_TARGET_HELP),
]
Extra = Annotated[
    list[str] | None,
    Option(
        "--extra-vars",
        "-e",
        metavar="KEY=VALUE",
        help="Override a variable, as in Ansible.",
        show_default=False,
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document, on failure too.")]
AskPass = Annotated[bool, Option("--ask-pass", "-k", help="Ask for the SSH password.")]
Playbook = Annotated[
    Path | None, Option("--playbook", metavar="FILE", help="Run these steps, with your own among them.")
]
TargetOption = Annotated[
    str | None, Option("--inventory", "-i", metavar="CLUSTER", help=_TARGET_HELP, show_default=False)
]
Pattern = Annotated[
    str, Argument(metavar="PATTERN", help="Hosts of the cluster, as in Ansible: all, head, 'workers:!old'.")
]
Replan = Annotated[bool, Option("--replan", help="Plan afresh, even if that means a reload.")]
NoMemoryCheck = Annotated[
    bool, Option("--no-memory-check", help="Go on even if the model does not seem to fit.")
]
SkipUnreachable = Annotated[
    bool, Option("--skip-unreachable", help="Plan without the workers' hosts that do not answer.")
]
WorkersOnly = Annotated[bool, Option("--workers-only", help="Start no head: it is someone else's.")]

PromptTokens = Annotated[
    int | None, Option("--prompt-tokens", metavar="N", min=1, help="The length of a prompt; 256 if it fits.")
]
Tokens = Annotated[
    int | None, Option("--tokens", metavar="N", min=8, help="Tokens to generate; 64 if they fit.")
]
Concurrency = Annotated[int, Option("--concurrency", metavar="N", min=1, help="Requests at once.")]
Runs = Annotated[int, Option("--runs", metavar="N", min=2, help="Repeats, for the median and the spread.")]


def with_workers_only(extra: list[str] | None, workers_only: bool) -> list[str]:
    return [*(extra or ()), *(["rpcctl_workers_only=true"] if workers_only else [])]
