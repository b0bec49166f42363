"""Keeps paramiko to the algorithms that ssh would use."""

import paramiko

from cluster.hosts.session import Unreachable
from cluster.hosts.ssh_config import Route

# paramiko's name for each list, and ssh's.
OPTIONS = {"kex": "KexAlgorithms", "ciphers": "Ciphers", "digests": "MACs", "key_types": "HostKeyAlgorithms"}
# One algorithm, which paramiko knows only by its older name.
OLDER_NAMES = {"curve25519-sha256": "curve25519-sha256@libssh.org"}


def key_kind(algorithm: str) -> str:
    """RSA keys sign under several names."""
    return "ssh-rsa" if algorithm.startswith("rsa-") else algorithm


def restrict(transport: paramiko.Transport, route: Route, on_file: set[str]) -> None:
    security = transport.get_security_options()
    for name, option in OPTIONS.items():
        ours, allowed = getattr(security, name), route.get(option.lower()).split(",")
        common = [each for each in dict.fromkeys(OLDER_NAMES.get(a, a) for a in allowed) if each in ours]
        if not common:
            raise Unreachable(
                f"rpcctl cannot honour the SSH option {option}: it has none of {', '.join(allowed)}.",
                f"Allow one of {', '.join(ours)}.",
            )
        setattr(security, name, common)
    # Ask first for a kind of key that is on file, or a known host would look changed.
    security.key_types = sorted(security.key_types, key=lambda each: key_kind(each) not in on_file)


def too_short(key: paramiko.PKey, route: Route) -> bool:
    return key.get_name() == "ssh-rsa" and key.get_bits() < int(route.get("requiredrsasize", "0"))


def may_log_in(key: paramiko.PKey, route: Route) -> bool:
    # The option had another name before OpenSSH 8.5.
    allowed = route.get("pubkeyacceptedalgorithms", route.get("pubkeyacceptedkeytypes"))
    kinds = {key_kind(each).removesuffix("-cert-v01@openssh.com") for each in allowed.split(",")}
    return key.get_name().removesuffix("-cert-v01@openssh.com") in kinds and not too_short(key, route)
