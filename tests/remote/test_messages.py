"""Each common trouble gives one message: the host, the cause, and what to do."""

import shutil

import pytest

from tests.support.lab import ours
from tests.support.needs import eventually


def only_problem(lab, code=1):
    result = lab.up("--json", code=code)
    problem, *rest = result.json["problems"]
    assert [each["what"] for each in rest] in ([], ["Nothing was left running."])
    assert f"{problem['host']}: {problem['what']}" in result.err
    assert problem["fix"] in result.err
    assert lab.pids() == []
    return f"{problem['host']}: {problem['what']} {problem['fix']}"


def test_an_unknown_host_key(lab):
    head, worker = lab.hosts("ab")
    known = lab.network.known_hosts
    known.write_text(
        "".join(line for line in known.read_text().splitlines(True) if worker.public_key not in line)
    )
    lab.inventory(head, [worker])
    assert only_problem(lab).startswith(f"b: The host key of {worker.address} is not in known_hosts.")
    assert "Accepted publickey" not in worker.log.read_text()


def test_a_changed_host_key(lab):
    head, worker = lab.hosts("ab")
    worker.change_host_key()
    lab.inventory(head, [worker], ansible_host_key_checking=False)
    said = only_problem(lab)
    assert said.startswith(f"b: The host key of {worker.address} has changed")
    assert "ssh-keygen -R" in said


def test_a_wrong_login(lab):
    head, worker = lab.hosts("ab")
    lab.inventory(head, [worker], {"b": {"ansible_user": "nobody-here"}})
    assert only_problem(lab).startswith("b: The SSH login as nobody-here")


def test_a_missing_python(lab):
    lab.inventory(lab.network.add("a"), [lab.network.add("b", python=False)])
    assert only_problem(lab).startswith("b: python3 is not there. Install Python 3.8")


def test_a_host_that_is_off(lab):
    head, worker = lab.hosts("ab")
    worker.firewall([22])
    lab.inventory(head, [worker], {"b": {"ansible_timeout": 1}})
    assert "got no answer in 1 s" in only_problem(lab)


def test_a_missing_model(lab):
    head, worker = lab.hosts("ab")
    lab.inventory(head, [worker], llama_model="~/gone.gguf")
    assert only_problem(lab).startswith(f"a: The model {head.home}/gone.gguf does not exist.")


def test_missing_binaries_and_libraries_are_reported_together(lab, binaries):
    head, bare, broken = lab.hosts("abc")
    shutil.copy(binaries / "ggml-rpc-server", broken.home)
    lab.inventory(head, [bare, broken], {"b": {"llama_dir": None}, "c": {"llama_dir": "~"}})
    said = lab.up(code=1).err
    assert "b: There is no ggml-rpc-server or rpc-server on the PATH." in said
    assert "error while loading shared libraries" in said


def test_a_taken_api_port(lab):
    head, worker = lab.hosts("ab")
    head.spawn(["python3", "-m", "http.server", "8080"])
    eventually(lambda: any(port == 8080 for _, port in head.listening()))
    lab.inventory(head, [worker])
    assert only_problem(lab).startswith("a: The API's port 8080 is taken by another program.")


@pytest.mark.parametrize(
    ("verdict", "reason"), [("drop", "its packets are dropped"), ("reject", "is refused")]
)
def test_a_firewalled_worker(lab, verdict, reason):
    head, open_, closed = lab.hosts("abc")
    closed.firewall([50052], verdict)
    lab.inventory(head, [open_, closed])
    said = only_problem(lab)
    assert said.startswith("c: Worker CPU0")
    assert reason in said
    assert f"allow from {head.address} to any port 50052" in said


def test_adding_a_firewalled_worker_does_not_interrupt_the_cluster(lab):
    head, old, new = lab.hosts("abc")
    lab.inventory(head, [old])
    lab.up()
    pids = lab.pids()
    new.firewall([50052], "reject")
    lab.inventory(head, [old, new])
    assert "The previous cluster is serving" in lab.up(code=1).err
    assert (lab.pids(), ours(new)) == (pids, [])
    assert lab.status()["state"] == "healthy"


@pytest.mark.parametrize(
    ("address", "code", "words"),
    [("0.0.0.0", 3, "every network"), ("192.0.2.9", 2, "not an IPv4 address of this host")],
)
def test_an_address_that_a_worker_must_not_bind(lab, address, code, words):
    head, worker = lab.hosts("ab")
    lab.inventory(head, [worker], {"b": {"rpc_address": address}})
    assert words in only_problem(lab, code)
