"""How long 1,000 hosts take to read, each with variables of its own."""

import statistics
import tempfile
import timeit
from pathlib import Path

from cluster.inventory.load import load

HOSTS = [(f"gpu{n}", f"10.0.{n // 250}.{n % 250}") for n in range(1000)]
TEXTS = {
    "hosts.yaml": "all: {vars: {ansible_user: ops, rpc_address: '{{ ansible_host }}'}}\n"
    "head: {hosts: {a: }}\nworkers:\n  hosts:\n"
    + "".join(f"    {name}:\n      ansible_host: {ip}\n      rpc_devices: [0, 1]\n" for name, ip in HOSTS),
    "hosts.ini": "[all:vars]\nansible_user=ops\nrpc_address={{ ansible_host }}\n[head]\na\n[workers]\n"
    + "".join(f'{name} ansible_host={ip} rpc_devices="[0, 1]"\n' for name, ip in HOSTS),
}

with tempfile.TemporaryDirectory() as folder:
    for name, text in TEXTS.items():
        (path := Path(folder, name)).write_text(text)
        times = timeit.repeat(lambda path=path: load(str(path)), number=1, repeat=5)
        print(f"{name}: {statistics.median(times):.2f} s")
