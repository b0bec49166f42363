from pathlib import Path
from typing import Annotated

from typer import Option

from cluster.cli import options
from cluster.errors import BadInput


def plan(
    inventory: options.Inventory = None,
    extra: options.Extra = None,
    replan: options.Replan = False,
    no_memory_check: options.NoMemoryCheck = False,
    skip_unreachable: options.SkipUnreachable = False,
    workers_only: options.WorkersOnly = False,
    save_facts: Annotated[
        Path | None, Option("--save-facts", metavar="FILE", help="Also save what the hosts said.")
    ] = None,
    facts: Annotated[
        Path | None, Option("--facts", metavar="FILE", help="Plan from saved facts, and contact no host.")
    ] = None,
    ask_pass: options.AskPass = False,
    as_json: options.Json = False,
) -> None:
    """Show where each layer would go, and what `up` would restart.

    It makes every check of `up`, and changes nothing.

    \b
    Examples:
      rpcctl plan inventory.yaml --save-facts lab.json
      rpcctl plan inventory.yaml --facts lab.json -e llama_model=./other.gguf
    """
    from cluster.cli.context import connected, inventory_of
    from cluster.playbook.preview import preview, preview_offline
    from cluster.playbook.run import Options
    from cluster.report.plan import report_plan
    from cluster.report.terminal import Terminal

    if facts and save_facts:
        raise BadInput("--facts and --save-facts exclude each other.", "Give one.")
    terminal, how = (
        Terminal(),
        Options(replan=replan, skip_unreachable=skip_unreachable, check_memory=not no_memory_check),
    )
    cluster = inventory_of(terminal, inventory, options.with_workers_only(extra, workers_only))
    with connected(terminal, ask_pass) as fleet:
        result = preview_offline(cluster, how, facts) if facts else preview(fleet, cluster, how, save_facts)
    report_plan(terminal, result, as_json)
