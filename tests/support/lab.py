"""A user whose inventory names real SSH hosts."""

import json
import shutil
from pathlib import Path

from tests.support.controller import GREEDY, Controller
from tests.support.needs import ROOT

ASK = "import sys,urllib.request as u;print(u.urlopen(sys.argv[1],sys.argv[2].encode()).read().decode())"


def ours(host):
    """What rpcctl has running on a host, apart from a command that is just logging out."""
    return [
        each
        for each in host.processes()
        if each.argv[0].endswith("/ssh")
        or "server" in Path(each.argv[0]).name
        or "/agents/" in " ".join(each.argv)
    ]


def workers_on(host):
    return [each for each in ours(host) if "rpc-server" in each.argv[0]]


def head_on(host):
    (head,) = [each for each in ours(host) if each.argv[0].endswith("llama-server")]
    return head


def supervisor_on(host):
    """Its helper, while it proves a restarted head, is a later fork of it."""
    return min(each for each in ours(host) if "python" in each.argv[0])


def log_on(host, name):
    (path,) = host.home.glob(f".local/state/rpcctl/clusters/*/host-{host.name}/{name}.log")
    return path.read_text()


class Lab(Controller):
    def __init__(self, home, variables, network):
        super().__init__(home, {"ansible_user": "ops", "llama_port": 8080} | variables)
        self.network, self.port = network, 8080
        (self.home / ".ssh").mkdir()
        shutil.copy(network.key, self.home / ".ssh/id_ed25519")
        (self.home / ".ssh/known_hosts").symlink_to(network.known_hosts)

    def wrap(self, argv):
        return self.network.wrap(argv)

    def hosts(self, names, **options):
        return [self.network.add(name, **options) for name in names]

    def inventory(self, head, workers, own=None, path=None, **variables):
        """`own` holds variables by host name."""

        def entries(hosts):
            return {
                host.name: {"ansible_host": host.address} | (own or {}).get(host.name, {}) for host in hosts
            }

        self.head = head
        return self.write(entries([head]), entries(workers), variables, path)

    def example(self, name, hosts, **variables):
        """A shipped inventory as it is. Returns the options that give it this lab's paths."""
        (self.home / "host_vars").mkdir(exist_ok=True)
        for host in hosts:
            (self.home / "host_vars" / host.name).write_text(json.dumps({"ansible_host": host.address}))
        self.path.write_text((ROOT / "inventory" / name).read_text())
        self.head = hosts[0]
        return ["-e", json.dumps(self.variables | variables)]

    def ask(self, body=GREEDY, path="/completion"):
        url = f"http://127.0.0.1:{self.port}{path}"
        return json.loads(self.head.run(["python3", "-c", ASK, url, json.dumps(body)]).stdout)

    def pids(self):
        return sorted((host.name, each.pid) for host in self.network.hosts for each in ours(host))

    def assert_nothing_runs(self):
        assert self.pids() == []
        assert {port for host in self.network.hosts for _, port in host.listening()} <= {22}

    def __exit__(self, *_):
        """The network takes all processes with it."""
