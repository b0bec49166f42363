from typing import Annotated

from typer import Exit, Option

from cluster.cli import options


def status(
    cluster: options.Target = None,
    extra: options.Extra = None,
    probe: Annotated[
        bool, Option("--probe", help="Also generate a few tokens. This wakes a sleeping head.")
    ] = False,
    ask_pass: options.AskPass = False,
    as_json: options.Json = False,
) -> None:
    """Show whether a cluster is healthy, and if not, where and why.

    It only looks: it generates nothing, and dials no worker. The exit status is 0 if the cluster
    is healthy or sleeping, and 1 otherwise.

    \b
    Examples:
      rpcctl status
      rpcctl status inventory.yaml --json
    """
    from cluster.cli.context import connected, targets
    from cluster.live.site import open_running
    from cluster.live.status import examine, worst
    from cluster.planning.health import GOOD
    from cluster.report.status import report_status
    from cluster.report.terminal import Terminal

    terminal = Terminal()
    chosen = targets(terminal, cluster, extra)
    with connected(terminal, ask_pass) as fleet:
        statuses = [examine(open_running(fleet, target), probe) for target in chosen]
    report_status(terminal, statuses, as_json)
    raise Exit(0 if worst(statuses) in GOOD else 1)
