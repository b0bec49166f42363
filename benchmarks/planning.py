"""How long a plan over 1,000 devices takes, with the search that `rpcctl plan` adds. Run it with `-m`."""

import statistics
import timeit

from cluster.planning.plan import make_plan, outlook
from tests.support.surveys import GIB, TEMPLATES, machine, model, survey

HOSTS = {f"h{at}": machine([8 + (at + gpu) % 17 for gpu in range(4)]) for at in range(250)}


def plan():
    given = survey(HOSTS, model(126, 2 * GIB), rpc_placement="fewest")
    return outlook(given, make_plan(given, TEMPLATES))


print(f"{statistics.median(timeit.repeat(plan, number=1, repeat=5)):.2f} s", plan())
