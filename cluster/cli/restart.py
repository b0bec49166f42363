from cluster.cli import options
from cluster.errors import Failure


def restart(
    cluster: options.Target = None,
    extra: options.Extra = None,
    ask_pass: options.AskPass = False,
    as_json: options.Json = False,
) -> None:
    """Restart every process, with the settings that it has now.

    \b
    Examples:
      rpcctl restart
      rpcctl restart inventory.yaml
    """
    from cluster.cli.context import connected, one_target
    from cluster.playbook import runner
    from cluster.playbook.run import Options
    from cluster.report.terminal import Terminal
    from cluster.report.up import report_up

    terminal = Terminal()
    if not (target := one_target(terminal, cluster, extra, "restart")):
        raise Failure("No cluster is up from here.", "Name its inventory, or start one with `rpcctl up`.")
    with connected(terminal, ask_pass) as fleet:
        result = runner.restart(fleet, target, Options())
    report_up(terminal, result, as_json)
