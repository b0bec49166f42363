"""What happens to a cluster in its months of service."""

import signal

from tests.support import sshd
from tests.support.lab import Lab, ours, workers_on
from tests.support.models import write_model


def add_guest(host, binaries, model, key):
    """A second account, with copies of its own."""
    script = (
        f"echo guest:x:{sshd.UID + 1}:{sshd.UID + 1}::/run/guest:/bin/sh >> /etc/passwd"
        " && echo 'guest:*:::::::' >> /etc/shadow && mkdir -p /run/guest/.ssh && cd /run/guest"
        ' && cp -r "$1" bin && cp "$2" m.gguf && cp "$3" .ssh/authorized_keys && chown -R guest .'
    )
    host.run(["sh", "-c", script, "sh", binaries, model, f"{key}.pub"], root=True)


def test_two_users_of_the_same_hosts(lab, tmp_path, binaries, model):
    head, worker = lab.hosts("ab")
    lab.inventory(head, [worker])
    lab.up()
    pids = lab.pids()
    for host in (head, worker):
        add_guest(host, binaries, model, lab.network.key)
    own = {"ansible_user": "guest", "llama_dir": "bin", "llama_model": "m.gguf"}
    guest = Lab(tmp_path / "guest", own, lab.network)
    guest.inventory(head, [worker])
    assert guest.status(guest.path, code=1)["state"] == "down"
    assert "llama_port" in guest.up(code=1).err
    assert guest.up("-e", "llama_port=8081", "--json").json["workers"][0]["endpoint"].endswith(":50053")
    guest.run("down", "--purge")
    assert lab.pids() == pids
    assert lab.status()["state"] == "healthy"


def test_the_model_changes_and_the_inventory_moves(lab):
    head, worker = lab.hosts("ab")
    lab.inventory(head, [worker])
    lab.up()
    kept = workers_on(worker)[0].pid
    lab.inventory(head, [worker], llama_model=str(write_model(head.home / "small.gguf")))
    assert [each["variable"] for each in lab.status()["drift"]] == ["llama_model"]
    changed = lab.up("--json").json
    assert (changed["workers"][0]["layers"], workers_on(worker)[0].pid) == (4, kept)

    (lab.home / "elsewhere").mkdir()
    moved = lab.path.rename(lab.home / "elsewhere/lab.yaml")
    assert lab.status()["drift"] is None
    assert lab.run("up", moved, "--json").json["changes"] == []
    assert lab.status()["drift"] == []
    lab.run("down")
    lab.assert_nothing_runs()


def test_ctrl_c_in_each_step_of_a_change(lab):
    """Each change drops one host and adds the other, so that it has every step."""
    head, *workers = lab.hosts("abc")
    model = str(write_model(head.home / "small.gguf"))
    lab.inventory(head, workers[:1], llama_model=model)
    lab.up()
    for step in (
        "Connecting",
        "Looking",
        "Starting",
        "Stopping the head",
        "Cleaning",
        "Loading",
        "Generating",
    ):
        workers.reverse()
        lab.inventory(head, workers[:1], llama_model=model)
        with lab.start("up", lab.path) as process:
            assert any(line.startswith(step) for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.stderr.read()
        if lab.status(code=None)["state"] == "healthy":
            assert lab.ask()["tokens_predicted"]
        assert lab.up("--json").json["workers"][0]["host"] == workers[0].name
        assert ours(workers[1]) == []


def test_an_edit_that_makes_another_cluster_is_pointed_out(lab):
    first, second = lab.hosts("ab")
    lab.inventory(first, [second])
    lab.run("up")
    copy = lab.inventory(first, [second], path=lab.home / "copy.yaml")
    assert "takes it over" in lab.run("plan", copy).err
    assert "Starting RPC server" in lab.run("logs", "b/CPU0", "-n", "99").out
    with lab.start("status") as unread:
        unread.stdout.close()
        assert unread.wait() == 141

    lab.inventory(second, [first])
    assert "whose head is a" in lab.run("plan").err
    *_, command = lab.run("down", lab.path).err.partition("To stop it: rpcctl ")
    lab.run(*command.split()[:2])
    lab.assert_nothing_runs()
