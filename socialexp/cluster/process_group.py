"""Joining the other processes of a job."""

import os
from datetime import timedelta
from typing import Any

from socialexp.cluster import network
from socialexp.errors import UserError
from socialexp.models.local import devices
from socialexp.pipeline.ranks import Ranks

PATIENCE = timedelta(days=7)
"""The timeout of `Ranks`' collectives, on gloo.

One rank may wait hours for another's episodes. The launcher ends the job if a rank dies.
"""
TENSOR_PATIENCE = timedelta(hours=1)
"""The timeout of collectives on tensors, after which a stuck GPU ends the job [ours].

Wherever one rank may come much later than another, the ranks meet through `Ranks` first.
"""
MAIN_ADDRESS = "socialexp/main_address"


def join() -> Ranks:
    """Start torch.distributed from torchrun's variables, or without them as a group of one.

    Call it once, and only for several processes or for ZeRO: otherwise `Ranks()` will do.
    """
    import torch
    import torch.distributed as dist

    local_rank = int(os.environ.setdefault("LOCAL_RANK", "0"))  # DeepSpeed reads it.
    if gpus := devices.gpus():
        if local_rank >= gpus:
            raise UserError(
                f"Each rank takes a GPU of its own, and this machine shows {gpus}. Set "
                f"trainer.processes={gpus}, or hide the GPUs with CUDA_VISIBLE_DEVICES= to run on the CPU."
            )
        torch.cuda.set_device(local_rank)
    store: dist.Store
    if "RANK" in os.environ:
        store, rank, size = next(dist.rendezvous("env://", timeout=PATIENCE))
    else:
        store, rank, size = dist.HashStore(), 0, 1
    choose_interface(store, rank, size)
    backend = "nccl" if gpus else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=TENSOR_PATIENCE)
    return Ranks(rank, size, local_rank, dist.new_group(backend="gloo", timeout=PATIENCE))


def choose_interface(store: Any, rank: int, size: int) -> None:
    """Have gloo listen where the other ranks can reach it, unless the user has chosen an interface.

    The main node may know its own name only as loopback. The last rank has just reached it, and tells it how.
    """
    if rank == size - 1:
        host = os.environ["MASTER_ADDR"] if size > 1 else network.LOOPBACK
        store.set(MAIN_ADDRESS, network.resolve(host))
    if not os.environ.get("GLOO_SOCKET_IFNAME") and (
        interface := network.gloo_interface(store.get(MAIN_ADDRESS).decode())
    ):
        os.environ["GLOO_SOCKET_IFNAME"] = interface
