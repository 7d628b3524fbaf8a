"""--use-frontend on each route that a training step may draw, and in evaluation."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from clips import read_rows
from comparison import assert_same_gradients, run_program
from espnet.asr.pytorch_backend.asr_init import load_trained_model
from espnet.bin import asr_recog
from front_end_peer import ArrayPeer, VoicesPeer
from model_cases import Case
from model_peer import TEXTS, TOKENS, noise
from recog_peer import as_flags
from test_models import read_floats
from torch_complex.tensor import ComplexTensor

WPE = {"use_wpe": True}
MASKED = {"use_wpe": True, "use_dnn_mask_for_wpe": True}
FIRST, MIDDLE, LAST = 0.1, 0.5, 0.9  # of up to three routes, or of three channels

# ESPnet leaks padding into WPE, the attention and the statistics, so most batches have none.
CASES = [
    (Case("voices", {}, "array-of-two-voices"), FIRST, FIRST),
    (Case("voices-fixed", {"ref_channel": 1, "spa": True}, "array-of-two-voices"), LAST, FIRST),
    (Case("voices-after-wpe", {**WPE, "subsample": "2_1"}, "array-of-two-voices"), LAST, FIRST),
    (Case("bypass", MASKED, "array-unequal"), FIRST, LAST),
    (Case("wpe-network", MASKED, "array"), MIDDLE, MIDDLE),
    (Case("beamformer-beside-wpe", MASKED, "array"), LAST, FIRST),
    (Case("wpe-plain", WPE, "array"), MIDDLE, LAST),
    (Case("wpe-alone", {**MASKED, "use_beamformer": False, "wpe_taps": 3}, "array"), LAST, FIRST),
    (Case("wpe-always", {**MASKED, "use_beamformer": False, "bnmask": 3}, "array"), FIRST, LAST),
    (Case("wpe-gru", {**MASKED, "wtype": "bgru", "wlayers": 2, "wpe_delay": 3}, "array"), 0.5, 0.1),
    (Case("wpe-close", MASKED, "array-close"), MIDDLE, FIRST),
    (Case("wpe-one-channel", {**MASKED, "ref_channel": 0}, "array-of-one"), MIDDLE, FIRST),
    (Case("attention", {}, "array"), LAST, FIRST),
    (Case("attention-close", {}, "array-close"), LAST, FIRST),
    (Case("fixed-reference", {"ref_channel": 2}, "array-unequal"), LAST, FIRST),
    (Case("one-mask", {"bnmask": 1}, "array"), LAST, FIRST),
    (Case("deep-masks", {"btype": "vggblstmp", "blayers": 2}, "array"), LAST, FIRST),
    (Case("forward-masks", {"btype": "lstm", "blayers": 2}, "array"), LAST, FIRST),
    (Case("no-array", MASKED, "no-array"), LAST, FIRST),
    (Case("thinned", {**WPE, "subsample": "2_1"}, "array"), LAST, FIRST),
    (Case("statistics", {"stats_file": "stats.npy"}, "array"), LAST, FIRST),
    (Case("only-statistics", {"stats_file": "stats.npy", "apply_uttmvn": False}, "array"), 0.9, 0),
    (Case("variances", {"uttmvn_norm_vars": True}, "array"), LAST, FIRST),
    (Case("no-means", {"uttmvn_norm_means": False}, "array"), LAST, FIRST),
    (
        Case("only-variances", {"uttmvn_norm_means": False, "uttmvn_norm_vars": True}, "array"),
        LAST,
        FIRST,
    ),
    (Case("band", {"fbank_fs": 8000, "fbank_fmin": 200, "fbank_fmax": 3500}, "array"), LAST, FIRST),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def probe(build, peer):
    program = build / "tests/models/probe_espnet_front_end"
    run_program(program, Path.cwd(), peer.data, "ours.safetensors", *peer.draws)
    return read_floats(Path("ours.safetensors"))


def assert_same_features(ours, peer):
    gaps = [
        (ours[f"features.{row}.{voice}"][:: peer.model.subsample[0]] - wanted).abs().max().item()
        for row in range(len(peer.rows))
        for voice, wanted in enumerate(peer.features(row))
    ]
    print(f"evaluation's features are off by at most {max(gaps):.1e}")
    assert all(gap <= 1e-3 for gap in gaps)


@pytest.mark.parametrize(("case", "route", "channel"), CASES, ids=[c[0].name for c in CASES])
def test_a_route_and_evaluation(build, case, route, channel):
    peer = (VoicesPeer if "voices" in case.batch else ArrayPeer)(case, Path())
    peer.draws = (route, channel)
    Path("stats.npy").unlink(missing_ok=True)  # the weights hold all that it said
    ours, theirs = probe(build, peer), peer.train_once()

    # A tensor that the route leaves out has no gradient, so that the optimiser passes it over.
    reached = {name for name, weight in peer.model.named_parameters() if weight.grad is not None}
    gradients = {n.removeprefix("gradient."): x for n, x in ours.items() if "gradient." in n}
    assert gradients.keys() == reached
    assert_same_gradients(
        (ours["loss"].item(), gradients),
        (theirs.figures["loss"], {name: theirs.gradients[name] for name in reached}),
    )
    assert_same_features(ours, peer)


def test_wpe_near_singularity_is_espnets_with_an_accurate_inverse(build, monkeypatch):
    """Its own inverts the real part first, and keeps no digit at a condition number of 6e8."""

    def inverse(x):
        result = torch.linalg.inv(torch.complex(x.real, x.imag))
        return ComplexTensor(result.real, result.imag)

    monkeypatch.setattr(ComplexTensor, "inverse", inverse)
    peer = ArrayPeer(Case("singular", {**WPE, "subsample": "2_1"}, "array-close"), Path())
    assert_same_features(probe(build, peer), peer)


STFT = {"process": [{"type": "stft", "n_fft": 512, "n_shift": 160, "win_length": 400}]}


def train_on_sound(stapes, **more):
    """Returns the path of the weights."""
    rows = {}
    for i, text in enumerate(TEXTS):
        source = noise(f"source {i}", 4000 + 800 * i)
        heard = [np.roll(source, c) + 0.3 * noise(f"{i} {c} own", len(source)) for c in range(3)]
        soundfile.write(f"{i}.wav", (20 * np.stack(heard, 1)).astype(np.int16), 16000)
        tokens = [TOKENS.index("<space>" if letter == " " else letter) for letter in text]
        said = {"text": text, "tokenid": " ".join(map(str, tokens))}
        shape = [len(source) // 160 + 1, 257]
        rows[f"row{i}"] = {
            "input": [{"name": "input1", "feat": f"{i}.wav", "filetype": "sound", "shape": shape}],
            "output": [{"name": "target1", **said, "shape": [len(tokens), len(TOKENS)]}],
            "utt2spk": "one",
        }
    Path("data.json").write_text(json.dumps({"utts": rows}))
    Path("stft.yaml").write_text(json.dumps(STFT))
    Path("units.txt").write_text("".join(f"{t} {i}\n" for i, t in enumerate(TOKENS[1:-1], 1)))
    mean, deviation = 8 + noise("mean", 40), 1.5 + noise("deviation", 40)
    np.save("stats.npy", 50 * np.array([*mean, *(mean**2 + deviation**2), 1]))
    flags = {key: x for key, x in (ArrayPeer.small | MASKED).items() if key != "char_list"}
    flags |= {"train_json": "data.json", "valid_json": "data.json", "dict": "units.txt"}
    flags |= {"preprocess_conf": "stft.yaml", "stats_file": "stats.npy", "n_mels": 40}
    flags |= {"outdir": "run", "backend": "pytorch", "ngpu": 0, "threads": 1, "batch_size": 1}
    stapes.run("asr_train", *as_flags(flags | more))
    return "run/model.loss.best"


def test_asr_recog_decodes_what_we_trained(stapes):
    weights = train_on_sound(stapes, epochs=3, opt="adam")
    search = ["--model", weights, "--beam-size", "3", "--nbest", "3"]
    files = ["--data", "data.json", "--hyps", "hyps.json"]
    stapes.run("eval", *search, *files, "--decode-ctc-weight", 0.3, "--threads", 1)
    files = ["--recog-json", "data.json", "--result-label", "result.json", "--backend", "pytorch"]
    # Its --batchsize 0 casts the imaginary parts away.
    asr_recog.main([*search, *files, "--ctc-weight", "0.3", "--batchsize", "1", "--verbose", "0"])
    theirs = json.loads(Path("result.json").read_text())["utts"]
    ours = read_rows(Path("hyps.json"))
    assert len(ours) == len(theirs)
    for row in ours:
        for found, wanted in zip(row["nbest"], theirs[row["id"]]["output"], strict=True):
            tokens = [int(token) for token in wanted["rec_tokenid"].split()]
            assert found["tokens"] == [token for token in tokens if token != len(TOKENS) - 1]
            assert found["score"] == pytest.approx(wanted["score"], abs=1e-3)


def test_a_new_model_starts_as_espnets_does(stapes):
    """So small an eps leaves the weights where they are."""
    weights = train_on_sound(stapes, epochs=1, eps=1e-30, fbank_fmin=60, fbank_fmax=7600)
    model, args = load_trained_model(weights)
    torch.manual_seed(0)
    fresh = type(model)(257, len(TOKENS), args)
    torch.testing.assert_close(dict(model.named_buffers()), dict(fresh.named_buffers()))
    for ours, theirs in zip(model.frontend.parameters(), fresh.frontend.parameters(), strict=True):
        sizes = [x.square().mean().sqrt().item() for x in (ours, theirs)]
        assert sizes[0] == pytest.approx(sizes[1], rel=4 / ours.numel() ** 0.5, abs=1e-6)
