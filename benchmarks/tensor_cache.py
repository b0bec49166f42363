"""A first and a second `up` of a model of over 1 GB in large tensors, on a 1 Gbit link."""

import re

from benchmarks.rig import lab, timed
from tests.support.lab import log_on
from tests.support.models import write_model

with lab() as user:
    head, worker = user.hosts("ab")
    worker.limit_link("1gbit")
    model = write_model(
        head.home / "big.gguf", blocks=4, embedding=4096, feed_forward=8192, heads=32, kv_heads=32
    )
    user.inventory(head, [worker], llama_model=str(model), rpc_threads=2)
    print(f"{model.stat().st_size / 1e9:.2f} GB")
    for which in ("first", "second"):
        whole = timed(user.up)
        minutes, seconds = re.search(
            r"(\d+)\.(\d+\.\d+)\.\d+ I .*model loaded", log_on(head, "head")
        ).groups()
        print(f"{which}: the load {60 * int(minutes) + float(seconds):.1f} s, all of `up` {whole:.1f} s")
        user.run("down")
