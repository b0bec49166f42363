"""How often `verify` fails a sound cluster: python -m benchmarks.false_alarms [RUNS]"""

import itertools
import sys
import tempfile
import time

from cluster.progress import Progress
from cluster.provision.hub import ensure_model
from cluster.provision.source_build import PINNED, ensure_build
from tests.support.controller import Controller
from tests.support.needs import MODEL

SETUPS = list(itertools.product((4, 2, 1), ("--kv-unified", "--no-kv-unified")))

runs, alarms = int(sys.argv[1]) if sys.argv[1:] else 50, 0
variables = {
    "llama_dir": str(ensure_build(PINNED, Progress())),
    "llama_model": str(ensure_model(MODEL, Progress())),
}
with tempfile.TemporaryDirectory() as home, Controller(home, variables) as user:
    for number, (slots, cache) in enumerate(SETUPS[:runs]):
        user.inventory(llama_parallel=slots, llama_args=cache)
        user.up()
        for _ in range(number, runs, len(SETUPS)):
            began = time.monotonic()
            result = user.run("verify", "--json", code=None)
            figures = result.json.get("checks", {}).get("isolation", {}).get("figures")
            outcome = f"ALARM {result.json['problems']}" if result.code else "passed"
            print(
                f"{slots} slots {cache}: {outcome} in {time.monotonic() - began:.1f} s, {figures}", flush=True
            )
            alarms += bool(result.code)
    user.run("down")
print(f"{alarms} false alarms in {runs} runs")
sys.exit(bool(alarms))
