"""The program's interface as lines of text, each one thing that a script may rely on.

tests/fixtures/interface has those of all releases so far. This adds a new release's:

    PYTHONPATH=tests python3 -m end_to_end.interface build/stapes

It never takes one away."""

import json
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from end_to_end.flag_trials import module_path
from end_to_end.frozen_runs import SETS, FrozenRun, frozen_runs
from end_to_end.program import TIMEOUT_SECONDS, Stapes, json_lines
from end_to_end.tones import write_manifest

RECORD = Path(__file__).parents[1] / "fixtures/interface"
TOPICS = ["flags", "defaults", "statuses", "json", "files"]

TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
IN_WORDS = ["equal", "greedy", "never"]  # defaults that --help describes, and no flag takes
PATHS = ["base", "train", "val"]
DATA: dict[str, Any] = {"train": "inputs/train.json", "val": "inputs/dev.json", "threads": 1}
ESPNET_DATA: dict[str, Any] = {"train_json": "inputs/dev.json", "valid_json": "inputs/dev.json"}
ESPNET_SIZES = dict.fromkeys(["eunits", "dunits", "adim"], 4) | {"elayers": 1, "dlayers": 1}
ESPNET_RUN = ESPNET_DATA | ESPNET_SIZES | {"epochs": 1, "batch_size": 2, "ngpu": 0, "threads": 1}
MODULES: dict[str, dict[str, Any]] = {
    "": {"eprojs": 4, "report_cer": True, "report_wer": True},
    "_transformer": {"aheads": 1, "intermediate_ctc_weight": 0.3, "intermediate_ctc_layer": 1},
    "_maskctc": {"aheads": 1},
    "_transducer": {"eprojs": 4, "joint_dim": 4, "dec_embed_dim": 4, "use_ctc_loss": "true"},
}


def shapes(value: Any, path: str = "") -> Iterator[str]:
    """As `.segments[].start number`."""
    if isinstance(value, dict):
        yield f"{path or '.'} object"
        for key, member in value.items():
            yield from shapes(member, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path or '.'} list"
        for item in value:
            yield from shapes(item, f"{path}[]")
    else:
        yield f"{path} {TYPES[type(value)]}"


def help_entries(text: str) -> Iterator[tuple[str, str, str]]:
    """Each flag of a --help, with how its value is written, and what is said of it."""
    for entry in re.findall(r"^  --.*(?:\n {30}.*)*", text, re.MULTILINE):
        first = entry.split("\n")[0]
        head = first[:30] if first[29:30] == " " and len(first[:30].split()) <= 2 else first
        name, _, value = head.strip().partition(" ")
        yield name, value, " ".join(entry[len(head) :].split())


def flag_forms(name: str, value: str, said: str) -> Iterator[str]:
    optional = value.startswith("[") and value.endswith("]") and name != "--att-context"
    if optional or not value:
        yield name
    if value:
        yield f"{name} VALUE"
    choices = value.strip("[]").split("|") if "|" in value else []
    if listed := re.search(r"It takes (.*?)(?:\. |$| \(default)", said):
        choices = re.split(", | or ", listed[1])
    yield from (f"{name} {choice}" for choice in choices if not choice.isupper() or listed)
    for aliases in re.findall(r"Also (-[\w-]+(?: or -\w)?)", said):
        yield from (f"{alias} means {name}" for alias in aliases.split(" or "))


class Tour:
    """Uses every part of the interface in an empty folder, and notes what it meets."""

    def __init__(self, program: Stapes) -> None:
        self.program = program
        self.folder = program.folder
        self.lines: dict[str, set[str]] = defaultdict(set)
        runs = [frozen for frozen in frozen_runs() if frozen.set == SETS / "1"]
        for frozen in runs:
            frozen.thaw(self.folder)
        self.see_flags()
        self.see_statuses()
        for frozen in runs:
            self.see_run(frozen)
            self.see_model(frozen.name, f"{frozen.name}/last")
        self.see_defaults()
        self.see_espnet_modules()
        self.see_two_speakers()
        self.see_searches()
        self.see_mishaps()
        self.see_checks()
        self.see_other_files()

    def note_json(self, source: str, *values: Any) -> None:
        self.lines["json"] |= {f"{source}: {shape}" for value in values for shape in shapes(value)}

    def note_printed(self, source: str, *words: object, status: int = 0, **flags: Any) -> None:
        printed = self.program.run(*words, status=status, **flags).stdout
        self.note_json(source, *json_lines(printed))

    def note_files(self, source: str, folder: Path) -> None:
        """But for what is hidden, or within a checkpoint, whose format has a number."""
        for path in folder.rglob("*"):
            name = re.sub(r"step-\d+.*", "step-N", str(path.relative_to(folder)))
            if "/." not in f"/{name}":
                self.lines["files"].add(f"{source}: " + re.sub("tfevents.*", "tfevents.*", name))

    def note_run(self, source: str, run: Path) -> None:
        self.note_files(source, run)
        for line in json_lines((run / "metrics.jsonl").read_text()):
            if line.get("kind") != "waiting_for_data":  # which depends on the machine's load
                self.note_json(f"{source} metrics.jsonl {line['event']}", line)
        for name in ["last/stapes.json", "log", "best_scores.json"]:
            if (run / name).exists():
                self.note_json(f"{source} {name}", json.loads((run / name).read_text()))
        if (run / "dropped.jsonl").exists():
            self.note_json("dropped.jsonl", *json_lines((run / "dropped.jsonl").read_text()))

    def see_flags(self) -> None:
        overview = self.program.run("--help").stdout
        for command in re.findall(r"^  (\w+)  +[A-Z]", overview, re.MULTILINE):
            self.lines["flags"].add(command)
            for name, value, said in help_entries(self.program.run(command, "--help").stdout):
                self.lines["flags"] |= {f"{command} {x}" for x in flag_forms(name, value, said)}
                plain = re.search(r"\(default: (\S+)\)$", said)
                if plain and name != "--workers" and plain[1] not in IN_WORDS:
                    self.lines["defaults"].add(f"{command} {name} {plain[1]}")

    def see_statuses(self) -> None:
        scoring = "eval --model whisper --data inputs/dev.json --threads 1"
        training = "train --base inputs/whisper --train inputs/dev.json --threads 1 --exp"
        for line in [
            *["--version", "--help", "help train", "train -h", "", "no-such-command"],
            *["info whisper", "info", "info no-such-model", "info whisper --no-such-flag"],
            *["check inputs/dev.json", "check inputs/flawed.json", "selftest --device no-such"],
            *[f"{scoring} --normalizer {name}" for name in ("none", "chinese", "japanese", "fa")],
            f"{scoring} --max-tokens=2 --batch_size 1 --precision fp32",
            f"{training} stopped --time-limit 0.001",
            f"{training} done --max-steps 1 --fuse 4 --ddp-find-unused",
            f"{training} done --max-steps 1 --seed 7",
            f"{training} wrong --ctc-weight 0.5",
            "asr_train --outdir wrong",
        ]:
            process = self.program.start(self.program.command(*line.split()))
            process.communicate(timeout=TIMEOUT_SECONDS)
            self.lines["statuses"].add(f"{process.returncode} stapes {line}".strip())

    def see_run(self, frozen: FrozenRun) -> None:
        """A new one, so that every file is today's."""
        run = self.folder / f"new-{frozen.name}"
        command = frozen.facts["command"]
        self.program.run(*command, command[1], run, max_steps=4)
        self.note_run(frozen.name, run)
        keys = re.findall(r"^([\w-]+):", (run / "config.yaml").read_text(), re.MULTILINE)
        self.lines["files"] |= {f"{command[0]} config.yaml: {key}" for key in keys}

    def see_model(self, source: str, model: str) -> None:
        self.note_printed(f"{source} info", "info", model, json=True)
        if "whisper-" in source:
            return
        flags: dict[str, Any] = {"model": model, "threads": 1}
        flags |= {"max_tokens": 4} if source in ("whisper", "nano") else {}
        self.note_printed("eval", "eval", data="inputs/dev.json", json=True, hyps="hyps", **flags)
        self.note_json(f"{source} eval --hyps", *json_lines((self.folder / "hyps").read_text()))
        self.note_printed(
            f"{source} transcribe", "transcribe", "inputs/2.wav", format="json", **flags
        )

    def see_defaults(self) -> None:
        """Those that each family gives, with weights and without."""
        bases = ["inputs/whisper", "inputs/hybrid.nemo", "espnet/last", "sensevoice/last"]
        bases += ["inputs/nano", "espnet/model.json"]
        trials = [f"--base {base}" for base in bases]
        trials += [f"--base inputs/{x}.yaml --tokenizer char" for x in ("citrinet", "sensevoice")]
        trials += ["--base inputs/whisper --lora 2 --pack on"]
        for i, trial in enumerate(trials):
            flags = {"exp": f"defaults-{i}", "train": DATA["train"], "threads": 1}
            self.program.run("train", *trial.split(), time_limit=0.001, status=75, **flags)
            state = next(self.folder.glob(f"defaults-{i}/checkpoints/*/state.json"))
            for key, value in json.loads(state.read_text())["settings"].items():
                usual = f"train --{key} {str(value).removesuffix('.0')}" in self.lines["defaults"]
                if key not in PATHS and value is not None and not usual:
                    self.lines["defaults"].add(f"train {trial}: {key} {json.dumps(value)}")

    def see_espnet_modules(self) -> None:
        for name, flags in MODULES.items():
            module = module_path("e2e_asr" + name)
            self.program.run(
                "asr_train", model_module=module, outdir="e2e" + name, **ESPNET_RUN | flags
            )
            self.note_run("e2e_asr" + name, self.folder / ("e2e" + name))
        printed = self.program.run("asr_train", outdir="dry", dry_run=True, **ESPNET_RUN).stdout
        self.note_json("asr_train --dry-run", json.loads(printed))

    def see_two_speakers(self) -> None:
        """The same clip stands for both voices."""
        shutil.copy(self.folder / "espnet/units.txt", self.folder)
        classes = len((self.folder / "units.txt").read_text().splitlines()) + 2
        said = {"tokenid": "3", "text": "a", "shape": [1, classes]}
        row = {
            "input": [
                {"name": "input1", "feat": "inputs/2.wav", "filetype": "sound", "shape": [58, 8]}
            ],
            "output": [said | {"name": "target1"}, said | {"name": "target2"}],
        }
        (self.folder / "mixed.json").write_text(json.dumps({"utts": {"row": row}}))
        flags = ESPNET_RUN | dict.fromkeys(ESPNET_DATA, "mixed.json") | {"dict": "units.txt"}
        flags |= {"preprocess_conf": "inputs/preprocessing.yaml", "etype": "vggblstmp", "eprojs": 4}
        self.program.run("asr_train", num_spkrs=2, elayers_sd=1, outdir="mix", **flags)
        for model in ["mix", "espnet"]:
            self.note_printed(
                "eval", "eval", model=model, data="mixed.json", json=True, hyps="hyps"
            )
            self.note_json("eval --hyps", *json_lines((self.folder / "hyps").read_text()))
        self.note_printed(
            "mix transcribe", "transcribe", "inputs/2.wav", model="mix", format="json"
        )

    def see_searches(self) -> None:
        flags: dict[str, Any] = {"model": "espnet", "beam_size": 2, "nbest": 2, "threads": 1}
        self.note_printed("espnet transcribe", "transcribe", "inputs/2.wav", format="json", **flags)
        row = {"audio_filepath": "inputs/2.wav", "offset": 0.1, "duration": 0.4, "text": "a"}
        write_manifest(self.folder / "part.json", [row | {"speaker": "s", "channel_selector": 0}])
        flags |= {
            "data": ["part.json", DATA["val"]],
            "baseline": "espnet/last",
            "report": "page.html",
        }
        self.note_printed("eval", "eval", json=True, hyps="hyps", **flags)
        self.note_json("eval --hyps", *json_lines((self.folder / "hyps").read_text()))

    def see_mishaps(self) -> None:
        """A run that skips steps, and one that earns a diagnosis."""
        flags = DATA | {"base": "sensevoice/last", "sched": "constant", "warmup": 0}
        flags |= {"max_steps": 200, "val_interval": 50, "batch_size": 1, "augment": "off"}
        self.program.train(exp="diverged", lr=1e30, status=1, **flags)
        self.program.train(exp="idle", lr=1e-12, **flags)
        for name in ["diverged", "idle"]:
            self.note_run("sensevoice", self.folder / name)

    def see_checks(self) -> None:
        row = {"audio_filepath": "inputs/2.wav", "text": "a é", "speaker": "s", "lang": "en"}
        write_manifest(self.folder / "odd.json", [row, row | {"duration": 9}])
        sets = ["inputs/train.json", "inputs/flawed.json", "odd.json", "part.json"]
        self.note_printed("check", "check", *sets, model="nemo-hybrid", json=True, status=1)
        self.note_printed("check --list", "check", "odd.json", "part.json", list=True)

    def see_other_files(self) -> None:
        run = self.program.run
        run("tokenizer", data=DATA["train"], type="char", out="tokens")
        self.note_files("tokenizer", self.folder / "tokens")
        for form in ["txt", "json", "srt", "vtt"]:
            run("transcribe", "inputs/2.wav", model="nemo-hybrid", format=form, out="texts")
        self.note_files("transcribe --out", self.folder / "texts")
        flags = {"base": "inputs/whisper", "val_interval": 1, "keep_best": 2, "max_tokens": 2}
        self.program.train(exp="runs", name="name", max_steps=3, profile=True, **flags | DATA)
        self.note_files("train --name name --profile", self.folder / "runs")
        run("export", model="runs/name", average=2, to="hf", out="mean")
        self.note_files("export --to hf", self.folder / "mean")
        self.note_printed("whisper info", "info", "mean", json=True)


def recorded(topic: str) -> set[str]:
    return set((RECORD / f"{topic}.txt").read_text(encoding="utf-8").splitlines())


def lost(topic: str, present: set[str]) -> list[str]:
    """Where a release gave null, any value may come."""
    nullable = {line.rpartition(" ")[0] + " null" for line in present if topic == "json"}
    return sorted(recorded(topic) - present - nullable)


def main(path: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = Tour(Stapes(Path(path).resolve(), Path(folder))).lines
    for topic in TOPICS:
        text = "".join(line + "\n" for line in sorted(lines[topic] | recorded(topic)))
        (RECORD / f"{topic}.txt").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
