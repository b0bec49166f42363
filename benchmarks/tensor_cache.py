"""A first and a second `up` of a model of over 1 GB in large tensors, on a 1 Gbit link."""

from benchmarks.rig import lab, timed
from tests.support.models import write_model

with lab() as user:
    head, worker = user.hosts("ab")
    worker.limit_link("1gbit")
    model = write_model(
        head.home / "big.gguf", blocks=4, embedding=4096, feed_forward=8192, heads=32, kv_heads=32
    )
    user.inventory(head, [worker], llama_model=str(model), rpc_threads=2)
    first = timed(user.up)
    user.run("down")
    second = timed(user.up)
    print(
        f"{model.stat().st_size / 1e9:.2f} GB: {first:.1f} s, then {second:.1f} s: "
        f"{first / second:.1f} times faster"
    )
