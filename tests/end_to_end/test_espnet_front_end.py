"""`stapes asr_train --use-frontend` on the sound of a few microphones."""

import array
import math
import random
import struct
import wave
import zipfile

import pytest
from end_to_end.program import Stapes, column, history, tensors
from end_to_end.tones import write_manifest

TINY = {"elayers": 1, "eunits": 8, "eprojs": 8, "subsample": "1_2", "dunits": 8, "adim": 8}
FRONT = {"use_frontend": "true", "n_mels": 6, "blayers": 1, "bunits": 4, "bprojs": 4, "badim": 3}
WPE = {"use_wpe": "true", "use_dnn_mask_for_wpe": "true", "wlayers": 1, "wunits": 3, "wprojs": 3}
QUIET = {"ngpu": 0, "threads": 1, "num_save_attention": 0, "num_save_ctc": 0, "patience": 0}


def hiss(seed, samples=2400, loudness=30):
    draw = random.Random(seed)
    return [round(draw.gauss(0, loudness)) for _ in range(samples)]


def microphones(seed, count):
    """Each hears the source a little later than the one before, and noise of its own."""
    source = hiss(seed, 2400 + 160 * (seed % 3))
    noises = [hiss(f"{seed} {i}", len(source), 10) for i in range(count)]
    return [
        [source[t - i] + noise[t] for t in range(len(source))] for i, noise in enumerate(noises)
    ]


def write_list(folder, name, recordings):
    rows = []
    for i, channels in enumerate(recordings):
        path = folder / f"{name}{i}.wav"
        with wave.open(str(path), "wb") as file:
            file.setparams((len(channels), 2, 16000, 0, "NONE", ""))
            frames = zip(*channels, strict=True)
            file.writeframes(array.array("h", (x for frame in frames for x in frame)).tobytes())
        seconds = len(channels[0]) / 16000
        rows.append({"audio_filepath": str(path), "duration": seconds, "text": "ab"[i % 2]})
    return write_manifest(folder / f"{name}.json", rows)


def write_statistics(path, numbers, kind="<f8", shape=None):
    layout = {"descr": kind, "fortran_order": False, "shape": shape or (len(numbers),)}
    header = f"{layout}\n".encode()
    start = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header
    path.write_bytes(start + array.array("d", numbers).tobytes())
    return path


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    """Rows of three, two and one channels, which share batches."""
    recordings = [microphones(seed, count) for seed, count in enumerate([3, 2, 1, 3, 1, 1, 2, 3])]
    return write_list(tmp_path_factory.mktemp("arrays"), "array", recordings)


@pytest.fixture
def program(build, tmp_path):
    return Stapes(build / "stapes", tmp_path)


@pytest.fixture
def asr_train(program, arrays):
    usual = TINY | FRONT | WPE | QUIET | {"batch_size": 4, "outdir": "run", "epochs": 4}
    usual |= {"train_json": arrays, "valid_json": arrays, "wpe_taps": 2, "eps_decay": 1}
    return lambda status=0, **flags: program.run("asr_train", status=status, **(usual | flags))


def stored(path):
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in archive.namelist() if "/data/" in name]


def moments(run):
    """Whether each tensor has had a gradient."""
    last = run / "checkpoints" / f"step-{column(run, 'step')[-1]}"
    (path,) = last.glob("optim*.safetensors")
    return {name: any(x) for name, x in tensors(path).items() if name.endswith(".square_avg")}


def test_it_resumes_exactly_and_decodes_without_its_statistics(asr_train, program, run, arrays):
    statistics = write_statistics(run.parent / "stats.npy", [100] * 6 + [1100] * 6 + [10])
    flags = {"stats_file": statistics, "blayers": 2, "bdropout_rate": 0.2, "num_save_ctc": 1}
    asr_train(outdir="whole", **flags)
    asr_train(status=75, time_limit=0.001, **flags)
    asr_train(**flags)
    assert history(run) == history(run.parent / "whole")
    assert stored(run / "last/model.pt") == stored(run.parent / "whole/last/model.pt")
    moved = moments(run)
    assert moved["frontend.wpe.mask_est.linears.0.weight.square_avg"]
    assert moved["frontend.beamformer.mask.brnn.bt0.weight.square_avg"]
    assert array.array("f", [-10] * 6).tobytes() in stored(run / "model.loss.best")

    statistics.unlink()
    alone = program.hypotheses(model=run / "model.loss.best", data=arrays, batch_size=1)
    assert len(alone) == 8
    assert program.hypotheses(model=run / "model.loss.best", data=arrays) == alone


@pytest.mark.heavy
@pytest.mark.parametrize("shard", [None, True])
def test_two_ranks_take_the_steps_of_one(asr_train, run, shard):
    """One of them often has no array in its share."""
    asr_train(outdir="one", batch_size=2, epochs=3)
    asr_train(devices=2, shard=shard, recompute=shard, batch_size=2, epochs=3)
    for key, event in [("loss", "train"), ("grad_norm", "train"), ("loss", "val")]:
        wanted = column(run.parent / "one", key, event)
        assert column(run, key, event) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize(
    "flags",
    [{"use_dnn_mask_for_wpe": "false", "bnmask": 1}, {"uttmvn_norm_vars": "true", "n_mels": 200}],
)
def test_degenerate_arrays_have_finite_losses_and_gradients(asr_train, run, flags):
    sound, silence, loud = hiss(0), [0] * 2400, hiss(1, 1200, 7000) + [0] * 1200
    recordings = [
        [silence] * 3,
        [sound] * 3,
        [loud] * 3,
        [sound, silence, hiss(2)],
        [sound],
        [hiss(3, 640), hiss(4, 640)],  # fewer frames than WPE's taps
        [hiss(5, 1440), hiss(6, 1440)],  # fewer equations than unknowns
    ]
    rows = write_list(run.parent, "odd", recordings)
    asr_train(train_json=rows, valid_json=rows, batch_size=7, epochs=8, wpe_taps=5, **flags)
    figures = column(run, "loss") + column(run, "grad_norm") + column(run, "loss", "val")
    assert len(figures) == 24 and all(map(math.isfinite, figures))
    assert moments(run)["frontend.beamformer.mask.linears.0.weight.square_avg"]


def test_every_step_teaches_the_front_end_of_a_frozen_recogniser(asr_train, run):
    asr_train(freeze_mods="enc.,ctc.,att.,dec.,frontend.wpe.", batch_size=8, epochs=6)
    assert all(norm > 0 for norm in column(run, "grad_norm"))
    assert all(name.startswith("frontend.beamformer.") for name in moments(run))


def test_what_cannot_work_is_refused_by_name(asr_train, tmp_path):
    short = write_statistics(tmp_path / "short.npy", [1] * 12)
    empty = write_statistics(tmp_path / "empty.npy", [0] * 13)
    pairs = write_statistics(tmp_path / "pairs.npy", [1] * 26, "<c16", (13,))
    deep = write_statistics(tmp_path / "deep.npy", [1] * 26, shape=(13, 2, 1))
    for flags, cause in [
        ({"stats_file": pairs}, "has complex numbers"),
        ({"stats_file": deep}, "has 3 axes"),
        ({"stats_file": short}, "not a vector of 13"),
        ({"stats_file": empty}, "counts 0 frames"),
        ({"stats_file": "absent.npy"}, "absent.npy"),
        ({"fbank_fmin": 9000}, "not below the highest frequency, 8000"),
        ({"bnmask": 3}, "parts 2 voices, but --num-spkrs is 1"),
        ({"ref_channel": 2}, "numbered from 0 to 1, and --ref-channel is 2"),
    ]:
        assert cause in asr_train(status=1, **flags).stderr
