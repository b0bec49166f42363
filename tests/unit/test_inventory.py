import json

import pytest

from cluster.errors import BadInput
from cluster.inventory.load import load
from cluster.inventory.model import Cluster

PLAIN = "head: {hosts: {a: }}\nworkers: {hosts: {b: }}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *extra):
        (tmp_path / "i.yaml").write_text(text)
        return load(str(tmp_path / "i.yaml"), extra)

    return read


def test_precedence_and_origins(read):
    cluster = read(
        """
all: {vars: {rpc_threads: 1, rpc_base_port: 1, ansible_user: everyone, llama_dir: /all}}
head: {hosts: {a: }}
workers:
  vars: {rpc_threads: 2, rpc_base_port: 2}
  children:
    fast:
      vars: {rpc_threads: 3}
      hosts:
        gpu[1:2]:
        gpu3: {rpc_threads: 4}
""",
        "llama_dir=/my dir",
    )
    assert [(host.name, host.settings.rpc_threads) for host in cluster.hosts.values()] == [
        ("a", 1),
        ("gpu1", 3),
        ("gpu2", 3),
        ("gpu3", 4),
    ]
    gpu = cluster.hosts["gpu1"]
    assert (gpu.settings.rpc_base_port, gpu.settings.ansible_user, gpu.settings.llama_dir) == (
        2,
        "everyone",
        "/my dir",
    )
    assert gpu.where("rpc_threads").endswith("i.yaml:8)")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("llama_port: '8081'", 8081),
        ("rpc_devices: 0,1", ("0", "1")),
        ("rpc_devices: 1", ("1",)),
        ("rpc_devices: no", "none"),
        ("rpc_devices: []", "none"),
        ("llama_args: --flash-attn on --alias 'a b'", ("--flash-attn", "on", "--alias", "a b")),
        (
            "llama_args: [--flash-attn, on, --temp 0.50, --alias, a b]",
            ("--flash-attn", "on", "--temp", "0.50", "--alias", "a b"),
        ),
        ("llama_env: {A: 1, B: on}", {"A": "1", "B": "on"}),
        ("llama_env: A=1 B='x y'", {"A": "1", "B": "x y"}),
        ("ansible_host_key_checking: False", False),
        ("ansible_connection: ansible.builtin.local", "local"),
        ("ansible_user: 0123", "0123"),
        ("llama_port:", 8080),
    ],
)
def test_values_as_people_write_them(read, written, expected):
    cluster = read(f"{PLAIN}all:\n  vars:\n    {written}\n")
    assert getattr(cluster.settings, written.partition(":")[0]) == expected
    assert Cluster.restore(json.loads(json.dumps(cluster.snapshot()))).settings == cluster.settings


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no host matches `head`"),
        ("head: {hosts: {a: , b: }}", "one head"),
        ("head: {hosts: {a: }}\nworker: {hosts: {b: }}", r":2: there is a group worker"),
        ("head:\n  host:\n    a:", r":2: .*\nDid you mean hosts"),
        ("head:\n  hosts:\n    - a", r":3: .* must be a mapping"),
        ("head:\n\thosts:", r":2: YAML allows no tab"),
        ("head: {hosts: {a: {llama_port: 70000}}}", "llama_port cannot be '70000'"),
        (
            "head: {hosts: {a: {rpc_parity: build}}}\nworkers: {hosts: {b: {rpc_parity: protocol}}}",
            "set it once",
        ),
    ],
)
def test_slips(read, text, words):
    with pytest.raises(BadInput, match=words):
        read(text)


def test_a_password_is_in_no_snapshot(read):
    cluster = read(PLAIN, "ansible_ssh_pass=hunter2")
    assert cluster.settings.ansible_password == "hunter2"
    assert "hunter2" not in json.dumps(cluster.snapshot()) + repr(cluster)


@pytest.mark.parametrize(("group", "workers"), [("all", ["b"]), ("head", ["b", "a"])])
def test_the_head_runs_cpu_workers_only_if_asked_in_particular(read, group, workers):
    groups = {"head": {"hosts": {"a": None}}, "workers": {"hosts": {"b": None}}}
    groups.setdefault(group, {})["vars"] = {"rpc_cpu_workers": 2}
    assert [host.name for host in read(json.dumps(groups)).workers] == workers
