"""Starting one node's ranks as child processes, and watching over them.

torchrun cannot do this job: it kills its workers soon after a signal, and SLURM's warning has to reach
them early enough for a checkpoint. Children also keep a crash in one job from ending its sweep.
"""

import dataclasses
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import cloudpickle

from socialexp.cluster import network
from socialexp.errors import UserError
from socialexp.io.files import load_json, write_json
from socialexp.models.local import cores
from socialexp.pipeline.progress import console
from socialexp.pipeline.ranks import Trainer
from socialexp.tasks import folder
from socialexp.tasks.execute import Exit, fail_unstarted, on_stop_signals
from socialexp.tasks.job import Job

MEETING_SECONDS = 600
GRACE_SECONDS = 60
"""How long the other ranks get to store their in-flight calls after one rank has ended early."""
ENDED = "ended.json"
REPORTED = 70
"""The exit code of a rank that failed and has said why. Python exits with 1 on an error that none caught."""


@dataclasses.dataclass(frozen=True)
class Node:
    """One machine of a job, with the address of the job's first rank."""

    index: int
    trainer: Trainer
    board: Path
    """A folder that the job's nodes share, for the first rank's address and notice of an early end."""
    host: str = network.LOOPBACK
    port: int = 0


def meet(node: Node) -> Node:
    """Return the node with the first rank's address. The port is a free one, so jobs can share a host."""
    address = node.board / "address.json"
    if node.index == 0:
        host = os.environ.get("MASTER_ADDR", socket.gethostname()) if node.trainer.nodes > 1 else node.host
        with socket.create_server((node.host, 0)) as probe:
            port = probe.getsockname()[1]
        write_json(address, {"host": host, "addresses": network.own_addresses(), "port": port})
    deadline = time.monotonic() + MEETING_SECONDS
    while not address.exists():
        if time.monotonic() > deadline:
            raise UserError(
                f"Node 0 never wrote {address}. run_dir must be on a file system that all nodes share."
            )
        time.sleep(0.2)
    main = load_json(address)
    host = network.main_host(main["host"], main["addresses"]) if node.trainer.nodes > 1 else node.host
    return dataclasses.replace(node, host=host, port=main["port"])


def give_up(job: Job, node: Node, cause: str) -> Exit:
    """Fail a job that this node cannot join, and tell the other nodes, which would wait for it for days."""
    console.print(f"Error: {cause}")
    with suppress(OSError):
        fail_unstarted(job, cause)
        write_json(node.board / ENDED, {"status": Exit.FAILED})
    return Exit.FAILED


def run_node(job: Job, node: Node) -> tuple[Exit, bool]:
    """Run this node's ranks. Return their status, and whether SLURM warned of preemption or time limit."""
    pickled, earlier = cloudpickle.dumps(job), folder.last_written(Path(job.run_dir))
    ranks = [_start_rank(node, local) for local in range(node.trainer.processes)]
    received: set[int] = set()

    def forward(number: int) -> None:
        received.add(number)
        for rank in ranks:
            rank.send_signal(number)

    try:
        with on_stop_signals(forward):
            for rank in ranks:
                _send(pickled, rank)
            status = _watch(ranks, node, job, earlier)
    except KeyboardInterrupt:  # The terminal sent it to the ranks too.
        status = Exit.INTERRUPTED
    finally:
        _end(ranks)
    # SIGTERM is also what scancel sends, so it is no reason to requeue.
    return status, bool(received - {signal.SIGTERM})


def _start_rank(node: Node, local_rank: int) -> subprocess.Popen[bytes]:
    processes = node.trainer.processes
    place = {
        "MASTER_ADDR": node.host,
        "MASTER_PORT": node.port,
        "RANK": node.index * processes + local_rank,
        "WORLD_SIZE": node.trainer.nodes * processes,
        "LOCAL_RANK": local_rank,
        "LOCAL_WORLD_SIZE": processes,
    }
    ours = min(cores.usable(), int(os.environ.get("SLURM_CPUS_PER_TASK", cores.usable())))
    env = {"OMP_NUM_THREADS": max(1, ours // processes), **os.environ, **place}
    return subprocess.Popen(
        [sys.executable, "-m", "socialexp.cluster.rank"],
        stdin=subprocess.PIPE,
        env={name: str(value) for name, value in env.items()},
    )


def _send(job: bytes, rank: subprocess.Popen[bytes]) -> None:
    """Give a rank the built job through its pipe, where no shell or override parser can alter a value."""
    assert rank.stdin
    with suppress(BrokenPipeError):  # The rank is dead already, which `_watch` will report.
        rank.stdin.write(job)
        rank.stdin.flush()


def _watch(ranks: list[subprocess.Popen[bytes]], node: Node, job: Job, earlier: int | None) -> Exit:
    """Wait until all ranks are done, or until one, on any node, has ended early."""
    ended = node.board / ENDED
    while not ended.exists():
        codes = [rank.poll() for rank in ranks]
        if all(code == 0 for code in codes):
            return Exit.DONE
        for local_rank, code in enumerate(codes):
            if code:
                status = _account_for(code, node.index * len(ranks) + local_rank, job, earlier)
                with suppress(OSError):
                    write_json(ended, {"status": status})
                return status
        time.sleep(0.2)
    return Exit(load_json(ended)["status"])


def _account_for(code: int, rank: int, job: Job, earlier: int | None) -> Exit:
    """Turn a rank's exit code into a status, and record the cause if the rank died without doing so.

    `earlier` is when job.json was last written before the ranks started. Claiming the folder writes it anew.
    """
    if code == REPORTED:
        return Exit.FAILED
    if code != Exit.FAILED and code in list(Exit):
        return Exit(code)
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    cause = f"Rank {rank} {how}."
    if code == -signal.SIGKILL:
        cause += " It may have run out of memory."
    console.print(f"Error: {cause}")
    if folder.last_written(run_dir := Path(job.run_dir)) == earlier:
        fail_unstarted(job, cause)
    else:
        folder.finish(run_dir, "failed", cause)
    return Exit.FAILED


def _end(ranks: list[subprocess.Popen[bytes]]) -> None:
    for rank in ranks:
        rank.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    for rank in ranks:
        with suppress(subprocess.TimeoutExpired):
            rank.wait(max(0.0, deadline - time.monotonic()))
        rank.kill()
        rank.communicate()
