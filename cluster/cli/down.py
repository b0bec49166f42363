from typing import Annotated

from typer import Exit, Option

from cluster.cli import options


def down(
    cluster: options.Target = None,
    extra: options.Extra = None,
    forget: Annotated[bool, Option("--forget", help="Forget hosts that cannot be reached.")] = False,
    purge: Annotated[
        bool, Option("--purge", help="Also remove the builds, models, caches and logs that rpcctl put there.")
    ] = False,
    playbook: options.Playbook = None,
    ask_pass: options.AskPass = False,
    as_json: options.Json = False,
) -> None:
    """Stop a cluster: the head, then the workers.

    It touches nothing that rpcctl did not start, and can be run again for a host that was away.

    \b
    Examples:
      rpcctl down
      rpcctl down inventory.yaml
    """
    from cluster.cli.context import connected, one_target, required_target
    from cluster.playbook import runner
    from cluster.playbook.run import Options
    from cluster.report.down import report_down
    from cluster.report.terminal import Terminal

    terminal, result = Terminal(), None
    if target := (required_target if purge else one_target)(terminal, cluster, extra, "down"):
        with connected(terminal, ask_pass) as fleet:
            result = runner.down(fleet, target, Options(forget=forget, purge=purge, playbook=playbook))
    report_down(terminal, result, as_json)
    raise Exit(1 if result and result.problems else 0)
