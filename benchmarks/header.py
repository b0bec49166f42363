"""The time and memory to read a large model's header. Run as `python -m benchmarks.header`."""

import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from cluster.llamacpp.footprint import footprint
from cluster.llamacpp.gguf import read_model
from cluster.llamacpp.usage import Usage
from tests.support.models import write_model

# A fresh interpreter, as on a host. Unlike getrusage, VmHWM does not inherit the parent's peak.
READ = """
import re, sys, time
from cluster.llamacpp.gguf import read_model
start = time.perf_counter()
read_model(sys.argv[1])
print(time.perf_counter() - start, re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def main() -> None:
    merges = {"merges": [f"w{number} x" for number in range(280_147)]}  # As many strings as Llama 3 has.
    with tempfile.TemporaryDirectory() as folder:
        more = {"heads": 64, "kv_heads": 8, "vocabulary": 128_256, "metadata": merges}
        path = str(write_model(Path(folder, "m.gguf"), "llama", 80, 8192, 28672, sparse=True, **more))
        runs = [subprocess.check_output([sys.executable, "-c", READ, path]).split() for _ in range(5)]
        model = read_model(path)
    seconds = statistics.median(float(run[0]) for run in runs)
    megabytes = max(int(run[1]) for run in runs) * 1024 / 1e6
    estimate = timeit.timeit(lambda: footprint(model, Usage(is_modern=True), 32768), number=20) / 20
    print(f"a {sum(model['tensors'].values()) / 1e9:.0f} GB model: {seconds:.3f} s, {megabytes:.0f} MB")
    print(f"one estimate: {estimate * 1000:.1f} ms")
    if seconds > 0.3 or megabytes > 100:
        sys.exit("Over the budget of 0.3 s and 100 MB.")


if __name__ == "__main__":
    main()
