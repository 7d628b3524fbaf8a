"""Writes the checkpoint folders that tests/formats/test_mindspeed.c and
tests/end_to_end/test_mindspeed_runs.py read. Run it after make_nano_fixtures.py."""

import math
import shutil
import tarfile
import tempfile
from pathlib import Path

import torch
from mindspeed_peer import as_fsdp_splits, save

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"


def counting(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.arange(math.prod(shape)).reshape(shape).to(dtype)


def write_counting(folder: Path) -> None:
    weights = {
        "llm.rows": counting(5, 3),
        "llm.columns": counting(3, 5, dtype=torch.float32),
        "llm.middle": counting(2, 3, 4, dtype=torch.float16),
        "llm.short": counting(1, 4),
        "strided": counting(2, 3).T.contiguous().T,
        "scalar": counting(dtype=torch.int64),
    }
    axes = {"llm.rows": 0, "llm.columns": 1, "llm.middle": 1, "llm.short": 0}
    shutil.rmtree(folder, ignore_errors=True)
    save(weights, [(folder / "sharded", 20, axes, 2), (folder / "whole", "release", {}, 1)])


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write_nano(archive: Path) -> None:
    """Packed, since each piece has a header of over a kilobyte."""
    weights = torch.load(FIXTURES / "funasr/nano/model.pt")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive, "w:xz") as tar:
        save(weights, [(Path(folder), 5000, as_fsdp_splits(weights), 2)])
        tar.add(folder, "saved", filter=without_owner)


if __name__ == "__main__":
    write_counting(FIXTURES / "formats/mindspeed")
    write_nano(FIXTURES / "funasr/nano-mindspeed.tar.xz")
