from cluster.cli import options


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
    from cluster.cli.context import connected, required_target
    from cluster.playbook import runner
    from cluster.playbook.run import Options
    from cluster.report.terminal import Terminal
    from cluster.report.up import report_up

    terminal = Terminal()
    target = required_target(terminal, cluster, extra, "restart")
    with connected(terminal, ask_pass) as fleet:
        result = runner.restart(fleet, target, Options())
    report_up(terminal, result, as_json)
