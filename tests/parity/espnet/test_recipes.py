"""The training configurations of ESPnet's recipes: each is read as ESPnet reads it, and takes a
step at its real size. STAPES_ESPNET_RECIPES names the egs folder of a checkout of ESPnet."""

import argparse
import json
import math
import os
import re
import subprocess
import time
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile
import torch
import yaml
from espnet.nets.pytorch_backend.lm.default import DefaultRNNLM
from script_peer import dry_run, our_arguments, their_arguments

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
    """The refusal that is due to a kind of model that Stapes does not train."""
    config = read(path)
    if is_private(path):
        return f"--model-module {config['model-module']} is unknown"
    for key in ("etype", "dtype"):
        if config.get(key) in ("custom", "transformer"):  # ESPnet has dropped the older name
            return f"--{key} custom is refused" if config[key] == "custom" else f"--{key} takes"
    dropped = [key for key in ("aux-ctc", "atype") if key in config]
    if dropped and "transducer" in config.get("model-module", ""):
        return f"--{dropped[0]}"  # a flag that ESPnet's transducer no longer has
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


def kind_of(path):
    """Of the data that it trains on."""
    config = read(path)
    if config.get("use-frontend"):
        return "array"
    module = config.get("model-module", "")
    return "voices" if "_mix" in module else "streams" if "_mulenc" in module else "plain"


def preprocess_of(path, data):
    """What the recipe's run.sh passes; or else its SpecAugment, which it offers as an option, or
    for an array the usual spectra."""
    recipe = recipe_of(path)
    named = re.search(r"^preprocess_config=(\S+)", script_of(path), re.M)
    candidates = [recipe / name for name in (named.groups() if named else [])]
    candidates += [data / "stft.yaml" if kind_of(path) == "array" else recipe / "conf/specaug.yaml"]
    return next((file for file in candidates if file.exists()), None)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two short utterances, as a recipe dumps them."""
    folder = tmp_path_factory.mktemp("recipes")
    (folder / "dict").write_text("".join(f"{token} {i + 1}\n" for i, token in enumerate(TOKENS)))
    draw = np.random.default_rng(0)
    (folder / "stft.yaml").write_text("process: [{type: stft, n_fft: 512, n_shift: 160}]")
    sets = {kind: {} for kind in ("plain", "voices", "streams", "array")}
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
        soundfile.write(folder / f"{name}.wav", draw.normal(0, 0.1, (frames * 160, 6)), 16000)
        sound = {"feat": f"{folder / name}.wav", "filetype": "sound", "shape": [frames, 6, 257]}
        row = {"input": [source], "output": [target], "utt2spk": name}
        sets["plain"][name] = row
        sets["voices"][name] = row | {"output": [target, target | {"name": "target2"}]}
        sets["streams"][name] = row | {"input": [source, source | {"name": "input2"}]}
        sets["array"][name] = row | {"input": [source | sound]}
    for kind, rows in sets.items():
        (folder / f"{kind}.json").write_text(json.dumps({"utts": rows}))
    return folder


def command_line(path, data, outdir):
    """As a run.sh writes it, with its empty variables."""
    preprocess = preprocess_of(path, data)
    words = ["--config", path, "--preprocess-conf", *([preprocess] if preprocess else [])]
    words += ["--ngpu", 0, "--backend", "pytorch", "--outdir", outdir]
    words += ["--tensorboard-dir", outdir / "tensorboard", "--debugmode", 1]
    words += ["--dict", data / "dict", "--debugdir", outdir, "--minibatches", 0, "--verbose", 0]
    rows = data / f"{kind_of(path)}.json"
    words += ["--resume", "--train-json", rows, "--valid-json", rows]
    words += ["--num-spkrs", 2] if kind_of(path) == "voices" else []
    return [str(word) for word in words]


def test_other_kinds_of_model_are_refused_by_name(build, data):
    print(f"\n{len(CONFIGS)} configurations: {len(SUPPORTED)} supported, {len(LEFT_OUT)} left out")
    assert SUPPORTED
    for path, why in LEFT_OUT.items():
        print(f"left out: {name_of(path)}: {why}")
        words = command_line(path, data, data / "out")
        result = dry_run(build, words)
        assert result.returncode == 2 and why in result.stderr, result.stderr
        if not why.endswith("is refused"):
            with pytest.raises((ModuleNotFoundError, SystemExit)):
                their_arguments(words)


@pytest.mark.parametrize("path", SUPPORTED, ids=name_of)
def test_the_arguments_are_espnets(path, build, data):
    words = command_line(path, data, data / "out")
    ours = our_arguments(build, words)
    module = read(path).get("model-module", "")
    if "chainer" in module:  # which is taken as its PyTorch twin
        words += ["--model-module", module.replace("chainer", "pytorch")]
    theirs = their_arguments(words)
    for key in [key for key in theirs if key.endswith("kernel_length")]:
        theirs[key] = theirs[key].replace("-", "_")  # on which ESPnet's model would fail
    if isinstance(read(path).get("subsample"), int):  # PyYAML reads a bare 1_2_2 as 122
        ours["subsample"] = ours["subsample"].replace("_", "")
    assert ours == theirs


def make_lenders(path, build, data, folder):
    """The models that the recipe would have trained before this one, in the working directory."""
    config = read(path)
    if "enc-init" in config:
        outdir = (folder / config["enc-init"]).parent
        words = command_line(path.with_name("train_pure_ctc.yaml"), data, outdir)
        subprocess.run([build / "asr_train.py", *words], check=True, capture_output=True)
    if "dec-init" in config:
        parser = DefaultRNNLM.add_arguments(argparse.ArgumentParser())
        sizes = read(path.with_name("lm.yaml"))
        arguments = parser.parse_args([f"--{key}={sizes[key]}" for key in ("layer", "unit")])
        (folder / config["dec-init"]).parent.mkdir(parents=True)
        torch.save(
            DefaultRNNLM(len(TOKENS) + 2, arguments).state_dict(), folder / config["dec-init"]
        )


def first_step(outdir):
    path = outdir / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return next((line for line in map(json.loads, lines) if line["event"] == "train"), None)


def take_step(command, outdir):
    """Ends the program once it has logged the update, since saving would take far longer."""
    deadline = time.monotonic() + STEP_SECONDS
    with subprocess.Popen(command, cwd=outdir.parent, stderr=subprocess.PIPE, text=True) as process:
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
    preprocess = preprocess_of(path, data)
    arguments |= dict.fromkeys(IDLE) | {"preprocess_conf": preprocess and read(preprocess)}
    key = json.dumps(arguments, sort_keys=True)
    if key not in steps:
        make_lenders(path, build, data, tmp_path)
        words = command_line(path, data, tmp_path / "run")
        steps[key] = take_step(
            [build / "asr_train.py", *words, "--max-steps", "1"], tmp_path / "run"
        )
    step = steps[key]
    assert step["step"] == 1 and step["utterances"] == 2 and step["lr"] > 0
    assert 0 < step["loss"] < math.inf and 0 < step["grad_norm"] < math.inf
