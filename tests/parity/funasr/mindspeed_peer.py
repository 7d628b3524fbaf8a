"""Checkpoint folders in MindSpeed-MM's layout, written by torch.distributed.checkpoint."""

import os
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

RANKS = 2
TRACKER = "latest_checkpointed_iteration.txt"

Weights = dict[str, torch.Tensor]
# The axis along which each tensor is split. Every rank has all of one that is not named.
Axes = dict[str, int]


def as_fsdp_splits(weights: Weights) -> Axes:
    return {name: 0 for name, tensor in weights.items() if tensor.ndim > 0}


def save_on_rank(rank: int, meeting: str, weights: Weights, jobs: list[Any]) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))
    for folder, iteration, axes, threads in jobs:
        model = {
            name: distribute_tensor(tensor, mesh, [Shard(axes[name])]) if name in axes else tensor
            for name, tensor in weights.items()
        }
        name, first = next(iter(model.items()))
        moments = {name: {"step": torch.tensor(1.0), "exp_avg": torch.zeros_like(first)}}
        state = {"model": model, "optimizer": {"state": moments, "param_groups": [{"lr": 2e-6}]}}
        release = iteration == "release"
        inner = Path(iteration if release else f"iter_{iteration:07d}")
        (folder / inner).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)  # or the metadata would hold the whole path
        if not release:
            (inner / "extra_state").mkdir(exist_ok=True)
            extra = inner / f"extra_state/extra_state_rank_{rank}.pt"
            torch.save({"iteration": iteration}, extra)
        writer = dcp.FileSystemWriter(inner, thread_count=threads, sync_files=False)
        dcp.save({"model": model} if release else state, storage_writer=writer)
        if rank == 0:
            Path(TRACKER).write_text(str(iteration))
    dist.barrier()
    dist.destroy_process_group()
    os._exit(0)  # torch's threads sometimes abort a process that ends in the usual way


def save(weights: Weights, jobs: list[tuple[Path, int | str, Axes, int]]) -> None:
    """A job is a folder, an iteration or "release", the axes, and each rank's number of files."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = (f"{scratch}/meeting", weights, jobs)
        torch.multiprocessing.spawn(save_on_rank, arguments, nprocs=RANKS)
