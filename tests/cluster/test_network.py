"""How nodes find each other. The machines are imagined: names, interfaces and routes come from tables."""

import os
import socket
from dataclasses import dataclass
from ipaddress import ip_address, ip_interface
from types import SimpleNamespace

import psutil
import pytest
import torch
from torch.distributed import HashStore

from socialexp.cluster import network, slurm
from socialexp.cluster.launch import launch
from socialexp.cluster.node import Node, meet
from socialexp.cluster.process_group import choose_interface, join
from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.models.local import devices
from socialexp.pipeline.ranks import Trainer
from socialexp.tasks.execute import Exit
from tests.compose import command

COMMON = {"lo": "127.0.0.1/8", "docker0": "172.17.0.1/16"}
FIRST = {"admin": "198.51.100.1/24", "eth0": "192.0.2.1/24"}
SECOND = {"ens5": "192.0.2.2/24"}
TWO_NODES = Trainer(nodes=2)


@dataclass
class Machine:
    name: str
    interfaces: dict
    hosts: dict

    def lookup(self, host, *_, **__):
        address = self.hosts.get(host, host)
        if not address[0].isdigit():
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, 0))]

    def addresses(self):
        found = {name: ip_interface(address) for name, address in (COMMON | self.interfaces).items()}
        return {
            name: [SimpleNamespace(family=socket.AF_INET, address=str(i.ip), netmask=str(i.netmask))]
            for name, i in found.items()
        }

    def source(self, address):
        own = map(ip_interface, (COMMON | self.interfaces).values())
        return next((str(each.ip) for each in own if ip_address(address) in each.network), None)


@pytest.fixture
def on(monkeypatch):
    """`on(machine)` makes this process see what that machine would, in a fresh environment."""

    def move(machine):
        states = dict.fromkeys(machine.addresses(), SimpleNamespace(isup=True))
        mine = ("MASTER_ADDR", "GLOO_SOCKET_IFNAME")
        monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k not in mine})
        monkeypatch.setattr(socket, "gethostname", lambda: machine.name)
        monkeypatch.setattr(socket, "getaddrinfo", machine.lookup)
        monkeypatch.setattr(psutil, "net_if_addrs", machine.addresses)
        monkeypatch.setattr(psutil, "net_if_stats", lambda: states)
        monkeypatch.setattr(network, "_source_towards", machine.source)

    return move


def hosts_and_interfaces(on, machines, board, **environment):
    """Where each node looks for the first, and the interface that it gives gloo."""
    hosts, interfaces, store = [], [], HashStore()
    for index, machine in enumerate(machines):
        on(machine)
        hosts.append(meet(Node(index, TWO_NODES, board)).host)
    for rank in (1, 0):  # Rank 0 waits for the last one.
        on(machines[rank])
        os.environ.update(environment, MASTER_ADDR=hosts[rank])
        choose_interface(store, rank, 2)
        interfaces.insert(0, os.environ.get("GLOO_SOCKET_IFNAME"))
    return hosts, interfaces


DNS = {"one": "192.0.2.1", "two": "192.0.2.2"}


@pytest.mark.parametrize(
    ("firsts", "seconds", "hosts", "interfaces"),
    [
        (DNS, DNS, ["one", "one"], [None, None]),
        (DNS | {"one": "127.0.1.1"}, DNS | {"two": "127.0.1.1"}, ["127.0.0.1", "one"], ["eth0", "ens5"]),
        ({"one": "127.0.1.1"}, {"two": "127.0.1.1"}, ["127.0.0.1", "192.0.2.1"], ["eth0", "ens5"]),
        ({}, {}, ["127.0.0.1", "192.0.2.1"], ["eth0", "ens5"]),
        ({"one": "127.0.0.1"}, {"one": "127.0.0.1"}, ["127.0.0.1", "192.0.2.1"], ["eth0", "ens5"]),
    ],
    ids=["good names", "own name is loopback", "and no DNS", "no names", "all names are loopback"],
)
def test_two_machines_meet_on_the_network_that_they_share(on, tmp_path, firsts, seconds, hosts, interfaces):
    machines = [Machine("one", FIRST, firsts), Machine("two", SECOND, seconds)]
    assert hosts_and_interfaces(on, machines, tmp_path) == (hosts, interfaces)


def test_two_nodes_on_one_machine_stay_on_loopback(on, tmp_path):
    machines = [Machine("one", FIRST, {"one": "127.0.1.1"})] * 2
    assert hosts_and_interfaces(on, machines, tmp_path) == (["127.0.0.1"] * 2, ["lo"] * 2)


def test_a_users_interface_is_kept(on, tmp_path):
    machines = [Machine("one", FIRST, {}), Machine("two", SECOND, {})]
    assert hosts_and_interfaces(on, machines, tmp_path, GLOO_SOCKET_IFNAME="ib0")[1] == ["ib0"] * 2


def test_a_node_without_a_route_names_the_variable_to_set(on):
    on(Machine("two", {"ens5": "203.0.113.2/24"}, {}))
    with pytest.raises(UserError, match="Set GLOO_SOCKET_IFNAME"):
        network.gloo_interface("192.0.2.1")


def test_a_node_that_cannot_find_the_first_ends_the_job_on_all_nodes(on, tmp_path, monkeypatch):
    (job,) = command("method=none", "scale=laptop", "trainer.nodes=2", f"run_dir='{tmp_path}'").jobs
    on(Machine("one", {}, {}))
    os.environ.update(SLURM_STEP_NUM_NODES="2", SLURM_STEP_NUM_TASKS="2", SLURM_PROCID="1")
    first = meet(Node(0, TWO_NODES, tmp_path / ".launch" / slurm.attempt()))
    on(Machine("two", SECOND, {}))
    assert launch(job) == Exit.FAILED
    assert "Set MASTER_ADDR" in load_json(tmp_path / "job.json")["error"]
    assert load_json(first.board / "ended.json")["status"] == Exit.FAILED


def test_the_real_route_to_loopback_is_the_loopback_interface():
    assert network.gloo_interface(network.resolve("127.0.0.1")) in ("lo", "lo0")


def test_nccl_gives_up_after_an_hour_and_long_waits_are_on_gloo(monkeypatch):
    timeouts = {}

    def group(backend, timeout, **_):
        timeouts[backend] = timeout.total_seconds() / 3600

    monkeypatch.setattr(os, "environ", {"GLOO_SOCKET_IFNAME": "lo"})
    monkeypatch.setattr(devices, "gpus", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    monkeypatch.setattr(torch.distributed, "init_process_group", group)
    monkeypatch.setattr(torch.distributed, "new_group", group)
    join()
    assert timeouts == {"nccl": 1, "gloo": 7 * 24}


def test_more_ranks_than_gpus_get_a_remedy(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(UserError, match=r"Set trainer\.processes=2"):
        join()
