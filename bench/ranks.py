"""Times Whisper on several ranks of one thread each, and weighs sharded ranks.

speed   One rank, the ranks together, the same with --shard, and transformers under PyTorch's DDP
        over gloo take turns, with a batch of 4 on each rank. As many runs of one rank side by side
        show what the machine itself allows. Steps are timed as in speed.py.
scaling Only the first two of those, for more rounds in the same time.
memory  The peak resident size of the largest of 4 sharded ranks and of one process alone, over two
        steps and a save at batch 1 with --recompute; and the same with validation.
"""

import argparse
import functools
import itertools
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median
from typing import Any

from pairs import (
    BUILD,
    Run,
    alternate,
    launch,
    parse_with_counts,
    per_step,
    read_corpus,
    read_steps,
    report,
    write_lines,
)

PEER = Path(__file__).with_name("whisper_transformers.py")
BATCH = 4
SHARDS = 4


def clips(options: argparse.Namespace, scratch: Path, count: int) -> Path:
    rows = itertools.cycle(read_corpus(options.corpus / "train.json", 30))
    return write_lines(scratch / f"{count}.json", list(itertools.islice(rows, count)))


def train(scratch: Path, *words: Any) -> Run:
    command = [BUILD / "stapes", "train", "--exp", scratch / "run", "--device", "cpu"]
    command += ["--threads", 1, "--language", "en", "--no-shuffle", "--augment", "off"]
    command += ["--epochs", 1, "--lr", 1e-5, "--sched", "constant", "--warmup", 0, "--dropout", 0]
    return launch([*command, *words], scratch)


def ours(options: argparse.Namespace, ranks: int, words: list[str], scratch: Path) -> Run:
    rows = clips(options, scratch, BATCH * ranks * (options.warmup + options.steps))
    flags = ["--base", "openai/whisper-tiny", "--train", rows, "--batch-size", BATCH]
    run = train(scratch, *flags, "--devices", ranks, *words)
    return per_step(run, read_steps(scratch / "run"), options.warmup)


def side_by_side(options: argparse.Namespace, scratch: Path) -> Run:
    folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(options.threads)]
    with ThreadPoolExecutor(options.threads) as pool:
        runs = list(pool.map(functools.partial(ours, options, 1, []), folders))
    return Run(mean(run.seconds for run in runs), 0)


def theirs(options: argparse.Namespace, scratch: Path) -> Run:
    ranks = options.threads
    rows = clips(options, scratch, BATCH * ranks * (options.warmup + options.steps))
    command: list[Any] = [sys.executable, "-m", "torch.distributed.run", "--nnodes", 1]
    command += ["--master-addr", "127.0.0.1", "--nproc-per-node", ranks, PEER, "train"]
    command += ["--model", "openai/whisper-tiny", "--language", "en", "--data", rows, "--lr", 1e-5]
    command += ["--batch-size", BATCH, "--threads", 1, "--out", scratch / "result.json"]
    run = launch(command, scratch, HF_HUB_OFFLINE="1", GLOO_SOCKET_IFNAME="lo")
    steps = json.loads((scratch / "result.json").read_text())["steps"]
    return per_step(run, steps, options.warmup)


def compare_speed(options: argparse.Namespace) -> None:
    ranks = options.threads
    sides = {
        "one rank": functools.partial(ours, options, 1, []),
        f"{ranks} ranks": functools.partial(ours, options, ranks, []),
        f"{ranks} sharded ranks": functools.partial(ours, options, ranks, ["--shard"]),
        f"{ranks} runs side by side": functools.partial(side_by_side, options),
        "DDP": functools.partial(theirs, options),
    }
    if options.part == "scaling":
        sides = dict(list(sides.items())[:2])
    print(f"A step of {', '.join(sides)}")
    rounds = alternate(options.rounds, *sides.values())
    for i, name in list(enumerate(sides))[1:4]:
        shares = [runs[0].seconds / runs[i].seconds for runs in rounds]
        print(
            f"  {name}: {median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%}) "
            f"of {ranks} times one rank's throughput"
        )
    if options.part == "scaling":
        return
    report("DDP", "a step", "s", [(runs[1].seconds, runs[-1].seconds) for runs in rounds])
    report("DDP", "a rank", "MiB", [(runs[1].mebibytes, runs[-1].mebibytes) for runs in rounds])


def peak(options: argparse.Namespace, ranks: int, validate: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        words = ["--base", "openai/whisper-small", "--batch-size", 1, "--recompute", "--shard"]
        words += ["--train", clips(options, scratch, 2 * ranks), "--devices", ranks]
        words += ["--val", clips(options, scratch, ranks), "--max-tokens", 8] if validate else []
        return train(scratch, *words).mebibytes


def compare_memory(options: argparse.Namespace) -> None:
    for validate in (False, True):
        alone, sharded = peak(options, 1, validate), peak(options, SHARDS, validate)
        print(
            f"{'With' if validate else 'Without'} validation: {alone:.0f} MiB alone, and "
            f"{sharded:.0f} MiB, or {sharded / alone:.1%}, on the largest of {SHARDS} ranks",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="Here --threads is the number of ranks for speed.",
    )
    parser.add_argument("part", choices=["speed", "scaling", "memory"])
    parser.add_argument("corpus", type=Path, help="a folder with the NeMo manifest train.json")
    options = parse_with_counts(parser, "train.json")
    (compare_memory if options.part == "memory" else compare_speed)(options)


if __name__ == "__main__":
    main()
