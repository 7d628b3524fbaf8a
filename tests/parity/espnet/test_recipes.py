"""The training configurations of ESPnet's recipes: each is read as ESPnet reads it, and takes a
step at its real size. STAPES_ESPNET_RECIPES names the egs folder of a checkout of ESPnet."""

import json
import math
import os
import re
import subprocess
import sys
import time
import types
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import yaml
from espnet.bin import asr_train

EGS = os.environ.get("STAPES_ESPNET_RECIPES")
pytestmark = pytest.mark.skipif(not EGS, reason="set STAPES_ESPNET_RECIPES to ESPnet's egs folder")

TOKENS = ["<unk>", "<space>", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
FEATURES = 83
STEP_SECONDS = 300
# With --max-steps 1, these cannot alter the step.
IDLE = ("config", "epochs", "patience")


def read(path):
    return yaml.load(path.read_text(), yaml.CSafeLoader)


def recipe_of(path):
    return next(folder.parent for folder in path.parents if folder.name == "conf")


def script_of(path):
    script = recipe_of(path) / "run.sh"
    return script.read_text() if script.exists() else ""


def trains_a_recogniser(path):
    config = read(path)
    if not isinstance(config, dict):
        return False
    if "model-module" in config:
        return "e2e_asr" in config["model-module"]
    by_default = recipe_of(path).name.startswith("asr") or "asr_train" in script_of(path)
    return by_default and bool({"etype", "elayers"} & set(config))


def is_private(path):
    """Whether its module is one that ESPnet lacks, and that the recipe brings along."""
    return not read(path).get("model-module", "espnet.nets.").startswith("espnet.nets.")


def why_left_out(path):
    """The flag that must be refused, for a kind of model that Stapes does not train."""
    config = read(path)
    if re.search("maskctc|transducer|mix|mulenc", config.get("model-module", "")) or is_private(
        path
    ):
        return "--model-module " + config["model-module"]
    for key, value in config.items():
        several = key in ("num-spkrs", "num-encs") and value > 1
        convolves = key.endswith("selfattn-layer-type") and "conv" in value
        if several or convolves or (key == "use-frontend" and value):
            return f"--{key} {str(value).lower()}"
    return None


def find_configs():
    """A link counts as the file that it leads to."""
    paths = {path.resolve() for path in Path(EGS).glob("*/*/conf/**/*.yaml") if path.exists()}
    return sorted(filter(trains_a_recogniser, paths))


def name_of(path):
    return str(path.relative_to(Path(EGS).resolve()))


CONFIGS = find_configs() if EGS else []
LEFT_OUT = {path: why for path in CONFIGS if (why := why_left_out(path))}
SUPPORTED = [path for path in CONFIGS if path not in LEFT_OUT]


def preprocess_of(path):
    """What the recipe's run.sh passes; or else its SpecAugment, which it offers as an option."""
    recipe = recipe_of(path)
    named = re.search(r"^preprocess_config=(\S+)", script_of(path), re.M)
    candidates = [
        recipe / name for name in [*(named.groups() if named else []), "conf/specaug.yaml"]
    ]
    return next((file for file in candidates if file.exists()), None)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two short utterances, as a recipe dumps them."""
    folder = tmp_path_factory.mktemp("recipes")
    (folder / "dict").write_text("".join(f"{token} {i + 1}\n" for i, token in enumerate(TOKENS)))
    draw = np.random.default_rng(0)
    utterances = {}
    for name, frames, text in [("one", 60, "YES"), ("two", 48, "NO")]:
        matrix = draw.normal(size=(frames, FEATURES)).astype(np.float32)
        kaldiio.save_ark(str(folder / f"{name}.ark"), {name: matrix}, compression_method=2)
        feat = f"{folder / name}.ark:{len(name) + 1}"
        target = {
            "name": "target1",
            "shape": [len(text), len(TOKENS) + 2],
            "text": text,
            "token": " ".join(text),
            "tokenid": " ".join(str(TOKENS.index(letter) + 1) for letter in text),
        }
        source = {"name": "input1", "feat": feat, "shape": [frames, FEATURES]}
        utterances[name] = {"input": [source], "output": [target], "utt2spk": name}
    (folder / "data.json").write_text(json.dumps({"utts": utterances}))
    return folder


def command_line(path, data, outdir):
    """As a run.sh writes it, with its empty variables."""
    preprocess = preprocess_of(path)
    words = ["--config", path, "--preprocess-conf", *([preprocess] if preprocess else [])]
    words += ["--ngpu", 0, "--backend", "pytorch", "--outdir", outdir]
    words += ["--tensorboard-dir", outdir / "tensorboard", "--debugmode", 1]
    words += ["--dict", data / "dict", "--debugdir", outdir, "--minibatches", 0, "--verbose", 0]
    words += ["--resume", "--train-json", data / "data.json", "--valid-json", data / "data.json"]
    return [str(word) for word in words]


def dry_run(build, words):
    command = [build / "asr_train.py", *words, "--dry-run"]
    return subprocess.run(command, capture_output=True, text=True)


def our_arguments(build, words):
    result = dry_run(build, words)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def their_arguments(words, monkeypatch):
    """What ESPnet's script hands to its trainer."""
    calls = []
    trainer = types.SimpleNamespace(train=calls.append)
    monkeypatch.setitem(sys.modules, "espnet.asr.pytorch_backend.asr", trainer)
    monkeypatch.setattr(asr_train, "setup_logging", lambda _: None)
    asr_train.main(words)
    arguments = vars(calls[0])
    del arguments["char_list"]  # which Stapes adds when it opens the model
    return arguments | {"resume": arguments["resume"] or ""}


def test_other_kinds_of_model_are_refused_by_name(build, data, monkeypatch):
    print(f"\n{len(CONFIGS)} configurations: {len(SUPPORTED)} supported, {len(LEFT_OUT)} left out")
    assert SUPPORTED
    for path, why in LEFT_OUT.items():
        print(f"left out: {name_of(path)}: {why}")
        words = command_line(path, data, data / "out")
        result = dry_run(build, words)
        verdict = f"{why} is unknown" if is_private(path) else " is refused: "
        assert result.returncode == 2 and verdict in result.stderr, result.stderr
        if is_private(path):
            with pytest.raises(ModuleNotFoundError):
                their_arguments(words, monkeypatch)


@pytest.mark.parametrize("path", SUPPORTED, ids=name_of)
def test_the_arguments_are_espnets(path, build, data, monkeypatch):
    words = command_line(path, data, data / "out")
    ours = our_arguments(build, words)
    module = read(path).get("model-module", "")
    if "chainer" in module:  # which is taken as its PyTorch twin
        words += ["--model-module", module.replace("chainer", "pytorch")]
    assert ours == their_arguments(words, monkeypatch)


@pytest.mark.parametrize("module", ["e2e_asr", "e2e_asr_transformer", "e2e_asr_conformer"])
def test_the_defaults_are_espnets(module, build, data, monkeypatch):
    words = ["--model-module", f"espnet.nets.pytorch_backend.{module}:E2E", "-b3", "--ngpu=0"]
    words += ["--outdir", "out", "--dict", str(data / "dict"), "--train-j", "a", "--valid", "b"]
    assert our_arguments(build, words) == their_arguments(words, monkeypatch)


def first_step(outdir):
    path = outdir / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return next((line for line in map(json.loads, lines) if line["event"] == "train"), None)


def take_step(command, outdir):
    """Ends the program once it has logged the update, since saving would take far longer."""
    deadline = time.monotonic() + STEP_SECONDS
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not first_step(outdir) and time.monotonic() < deadline:
            time.sleep(0.01)
        process.kill()
        stderr = process.communicate()[1]
    assert first_step(outdir), stderr
    return first_step(outdir)


@pytest.fixture(scope="module")
def steps():
    """By what decides them, so that configurations which ask for the same share a step."""
    taken = {}
    yield taken
    print(f"\n{len(taken)} different steps")


@pytest.mark.parametrize("path", SUPPORTED, ids=name_of)
def test_a_step_is_taken(path, build, data, steps, tmp_path):
    arguments = our_arguments(build, command_line(path, data, data / "out"))
    preprocess = preprocess_of(path)
    arguments |= dict.fromkeys(IDLE) | {"preprocess_conf": preprocess and read(preprocess)}
    key = json.dumps(arguments, sort_keys=True)
    if key not in steps:
        words = command_line(path, data, tmp_path)
        steps[key] = take_step([build / "asr_train.py", *words, "--max-steps", "1"], tmp_path)
    step = steps[key]
    assert step["step"] == 1 and step["utterances"] == 2 and step["lr"] > 0
    assert 0 < step["loss"] < math.inf and 0 < step["grad_norm"] < math.inf
