import os
from typing import Annotated

from typer import Option

from cluster.cli import options
from cluster.errors import BadInput


def tune(
    cluster: options.Target = None,
    extra: options.Extra = None,
    budget: Annotated[
        float, Option("--budget", metavar="SECONDS", min=0, help="Start no trial that would end later.")
    ] = 900,
    write: Annotated[bool, Option("--write", help="Save the variables beside the inventory.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Interrupt a serving cluster without asking.")] = False,
    concurrency: options.Concurrency = 1,
    prompt_tokens: options.PromptTokens = None,
    tokens: options.Tokens = None,
    runs: options.Runs = 5,
    ask_pass: options.AskPass = False,
    as_json: options.Json = False,
) -> None:
    """Try other placements, and print the variables of the fastest.

    Each trial loads the model. What the inventory sets is left as it is. At the end the cluster is
    put back.

    \b
    Examples:
      rpcctl tune inventory.yaml
      rpcctl tune inventory.yaml --budget 3600 --write
    """
    from cluster.cli.context import connected, required_target
    from cluster.hosts.fleet import Fleet
    from cluster.inventory import tuned
    from cluster.inventory.load import load
    from cluster.inventory.model import Cluster
    from cluster.report.speed import report_outcome
    from cluster.report.terminal import Terminal
    from cluster.speed.bench import Workload
    from cluster.speed.tune import Search, begin, put_back

    terminal, workload = Terminal(), Workload(prompt_tokens, tokens, concurrency, runs)
    given = required_target(terminal, cluster, extra, "tune")
    if not isinstance(given, Cluster):
        if not (source := given["inventory"]["source"]):
            raise BadInput("This cluster's inventory came from stdin.", "Give it again: rpcctl tune -")
        given = load(source, (), terminal)
    path = tuned.path_beside(given.source) if write and given.source else None
    if write and not (path and os.access(path.parent, os.W_OK)):
        raise BadInput("--write needs an inventory in a folder that you can write to.", "Leave it out.")
    with connected(terminal, ask_pass) as fleet:
        original, password = begin(fleet, given, yes), fleet.password
        try:
            outcome = Search(fleet, given, workload, budget).run()
        except BaseException:
            # These sessions may be in the middle of a call.
            fleet.close()
            with Fleet(terminal, password) as fresh:
                put_back(fresh, given, original)
            raise
        saved = path if outcome.best is not outcome.trials[0] else None
        try:
            if saved:
                tuned.write(saved, outcome.best.tuning)
        finally:
            put_back(fleet, given, original)
    report_outcome(terminal, outcome, saved, as_json)
