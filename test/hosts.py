"""Two virtual hosts for tests: network namespaces connected by a veth pair, with no external route.

They need no privileges if user namespaces are enabled, and they share this machine's file system.
"""

import json
import shutil
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from support import wait_until

from nav_rl_ros.nodes.processes import run_child_process

INTERFACE = "link0"


class Host(NamedTuple):
    pid: int  # of the process that keeps the namespace alive
    address: str

    def wrap_command(self, *command):
        nsenter = ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]
        return [*nsenter, *map(str, command)]

    def run_process(self, *command, **popen_kwargs):
        """Return a context manager that runs `command` on this host."""
        return run_child_process(self.wrap_command(*command), **popen_kwargs)

    def run_ip(self, arguments):
        return subprocess.check_output(self.wrap_command("ip", *arguments.split()), text=True)

    def get_link_info(self):
        return json.loads(self.run_ip(f"-json -stats link show {INTERFACE}"))[0]

    def get_received_bytes(self):
        return self.get_link_info()["stats64"]["rx"]["bytes"]


@contextmanager
def _create_host(address, *unshare_command):
    with run_child_process(
        [*unshare_command, "sh", "-c", "echo; exec sleep infinity"], stdout=subprocess.PIPE
    ) as process:
        if not process.stdout.readline():
            pytest.skip("creating a network namespace is not permitted")
        yield Host(process.pid, address)


@contextmanager
def create_host_pair():
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("network namespaces require util-linux and iproute2")
    with (
        _create_host("192.0.2.1", "unshare", "--map-root-user", "--net") as first_host,
        _create_host("192.0.2.2", *first_host.wrap_command("unshare", "--net")) as second_host,
    ):
        first_host.run_ip(
            f"link add name {INTERFACE} type veth peer name {INTERFACE} netns {second_host.pid}"
        )
        for host in (first_host, second_host):
            host.run_ip(f"address add {host.address}/24 dev {INTERFACE}")
            host.run_ip("link set lo up")
            host.run_ip(f"link set {INTERFACE} up")
        # The link can take a second to come up, and Fast DDS ignores interfaces that are down at startup.
        wait_until(
            lambda: all(host.get_link_info()["operstate"] == "UP" for host in (first_host, second_host))
        )
        yield first_host, second_host
