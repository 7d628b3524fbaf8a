"""Fun-ASR-Nano at its published size, with random weights. It takes 14 GB of memory and 20 GB of
disk, so it runs only if STAPES_FULL_NANO names the model's folder, which it writes if need be."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from clips import read_rows

STEPS = 3


@pytest.fixture
def full_nano(speech):
    if "STAPES_FULL_NANO" not in os.environ:
        pytest.skip("set STAPES_FULL_NANO to a folder for a full-size model")
    folder = Path(os.environ["STAPES_FULL_NANO"])
    if not (folder / "model.pt").exists():
        from nano_peer import write_full_nano

        write_full_nano(
            folder, [r["text"] for r in read_rows(speech / "commonvoice_zh/train.json")]
        )
    return folder


def test_sharded_ranks_take_the_steps_of_one_and_resume_within_a_split(
    stapes, tmp_path, full_nano, chinese
):
    """Two splits of two steps each. The resumed run stops after the first step."""
    assert json.loads(stapes.run("info", full_nano, "--json"))["parameters"] > 825e6
    rows = sorted(chinese, key=lambda row: row["duration"])[:8]
    common = "--data-splits 2 --lr 2e-5 --sched constant --warmup 0 --device cpu"
    sharded = "--devices 2 --shard --batch-size 1 --threads 1"

    def train(name, options):
        return stapes.train(full_nano, rows, tmp_path / name, f"{common} {options}")

    def finish(name, options):
        """Returns each step's loss and gradient norm, and a digest of the last weights."""
        try:
            metrics = train(name, f"{options} --max-steps {STEPS} --no-save-optim")
            with open(tmp_path / name / "last/model.pt", "rb") as weights:
                digest = hashlib.file_digest(weights, "sha256").hexdigest()
        finally:
            shutil.rmtree(tmp_path / name, ignore_errors=True)
        steps = [line for line in metrics if line["event"] == "train"]
        figures = [line[key] for line in steps for key in ("loss", "grad_norm")]
        print(f"\n{name}: {figures}, {digest[:16]}")
        assert len(steps) == STEPS
        return figures, digest

    alone = finish("alone", "--batch-size 2")
    whole = finish("sharded", sharded)
    assert whole[0] == pytest.approx(alone[0], rel=1e-4)
    train("resumed", f"{sharded} --max-steps 1")
    assert finish("resumed", sharded) == whole
