"""Features, the encoder and model folders against FunASR. `pytest -s` shows the figures."""

import shutil
import subprocess
import sys

import funasr_peer as peer
import numpy as np
import pytest
import soundfile
import torch
from clips import SENTENCES, samples_of, write_rows
from sensevoice_peer import dataset_batch, pass_withholding, tone_rows

FRONTENDS = {
    "published": {},
    "povey": {"window": "povey", "lfr_m": 5, "lfr_n": 1},
    "hanning": {"window": "hanning", "lfr_m": 4, "lfr_n": 6, "snip_edges": False},
    "blackman": {"window": "blackman", "frame_length": 32, "frame_shift": 12.5},
    "rectangular": {"window": "rectangular", "upsacle_samples": False, "lfr_m": 1, "lfr_n": 1},
    "8 kHz": {"fs": 8000, "n_mels": 40},
    "44.1 kHz": {"fs": 44100},
}
ENCODERS = {
    "published": {},
    "shifted": {"kernel_size": 6, "sanm_shfit": 2, "tp_blocks": 0, "attention_heads": 1},
    "causal": {"sanm_shfit": 5, "num_blocks": 1},
    "as wide as its features": {"output_size": 560, "num_blocks": 1, "tp_blocks": 1},
}


@pytest.fixture(scope="module")
def texts(chinese):
    return [row["text"] for row in chinese]


def write_clips(folder, clips, rate):
    for i, clip in enumerate(clips):
        soundfile.write(folder / f"{i}.wav", clip, rate, subtype="FLOAT")
    return [{"audio_filepath": str(folder / f"{i}.wav"), "text": ""} for i in range(len(clips))]


def largest_gap(ours, theirs):
    assert ours.shape == theirs.shape
    return (ours - theirs).abs().max().item()


def faint_bins(raw):
    """Those 80 dB below their frame's strongest. There the rounding of a single-precision FFT
    shows: FunASR's own features are up to 2e-3 from what it gives in double precision."""
    return raw < raw.amax(-1, keepdim=True) - np.log(1e8)


def assert_features_agree(name, ours, theirs, faint):
    gaps = (ours - theirs).abs()
    print(
        f"\n{name}: features off by at most {gaps[~faint].max():.1e}; with faint bins by", end=" "
    )
    print(f"{gaps.max():.1e}, and {(gaps > 1e-3).sum()} of {gaps.numel()} by over 1e-3")
    assert gaps[~faint].max() <= 1e-3
    assert gaps.max() <= 1e-2
    assert (gaps > 1e-3).float().mean() < 1e-5


@pytest.mark.parametrize("kind", FRONTENDS)
def test_features(kind, chinese, texts, probe, tmp_path):
    folder = peer.write_sensevoice(tmp_path / "model", texts, frontend_conf=FRONTENDS[kind])
    model = peer.load(folder)
    rate = model.kwargs["frontend"].fs
    speech = [samples_of(row) for row in chinese[:4]]
    spoken = speech[0][len(speech[0]) // 2 :]
    # Clips shorter than a frame, and every remainder of the stacking.
    lengths = [130, 255, 399, 400, 401, *range(560, 3000, 160)]
    clips = [*speech, np.zeros(rate, np.float32), *(spoken[:length] for length in lengths)]
    ours = probe("outputs", folder, write_clips(tmp_path, clips, rate))
    theirs = [peer.features_of(model, clip) for clip in clips]
    assert [ours[f"features.{i}"].shape for i in range(len(clips))] == [x.shape for x in theirs]
    ours, theirs = torch.cat([ours[f"features.{i}"] for i in range(len(clips))]), torch.cat(theirs)
    shift, scale = model.kwargs["frontend"].cmvn
    raw = (theirs / scale - shift).reshape(-1, model.kwargs["frontend"].n_mels)
    assert_features_agree(kind, ours, theirs, faint_bins(raw).reshape(theirs.shape))


def test_features_without_statistics(chinese, texts, probe, tmp_path):
    """Nano has no am.mvn to scale a difference down."""
    unstacked = {"lfr_m": 1, "lfr_n": 1}
    folder = peer.write_sensevoice(tmp_path / "model", texts, frontend_conf=unstacked)
    (folder / "am.mvn").unlink()
    (folder / "configuration.json").unlink()
    (folder / "pieces.bpe.model").rename(folder / "bpe.model")
    model, results = peer.load(folder), probe("outputs", folder, chinese)
    ours = torch.cat([results[f"features.{i}"] for i in range(len(chinese))])
    theirs = torch.cat([peer.features_of(model, samples_of(row)) for row in chinese])
    assert_features_agree("raw", ours, theirs, faint_bins(theirs))


@pytest.mark.parametrize("kind", ENCODERS)
def test_encoder(kind, chinese, texts, probe, tmp_path):
    folder = peer.write_sensevoice(tmp_path / "model", texts, encoder_conf=ENCODERS[kind])
    model, rows = peer.load(folder), chinese[:3]
    ours = probe("outputs", folder, rows)
    with torch.no_grad():
        theirs, lengths = model.model.encoder(*peer.batch_of(model, rows))
    gaps = [largest_gap(ours[f"encoded.{i}"], theirs[i, :n]) for i, n in enumerate(lengths)]
    print(f"\n{kind}: the encoder is off by at most {max(gaps):.1e}")
    assert max(gaps) <= 1e-3


@pytest.mark.parametrize("kind", ENCODERS)
def test_encoder_gradients(kind, probe, tmp_path):
    folder = peer.write_sensevoice(tmp_path / "model", SENTENCES, encoder_conf=ENCODERS[kind])
    model, rows = peer.load(folder), tone_rows(tmp_path)[:3]
    ours = probe("pass", folder, rows)
    # A row whose language was withheld leaves its query without a gradient.
    queries = [model.model.lid_dict[row["text_language"].strip("<|>")] for row in rows]
    withheld = [not ours["gradient.embed.weight"][query].any() for query in queries]
    theirs = pass_withholding(model, dataset_batch(model, rows, tmp_path), withheld)
    peer.assert_same_pass(ours, theirs)


def test_what_funasr_trained_is_read_and_saved_whole(stapes, probe, chinese, tmp_path):
    """Its trainer leaves a configuration full of its run's paths, and no am.mvn or tokenizer."""
    base, theirs = peer.write_sensevoice(tmp_path / "base", SENTENCES), tmp_path / "theirs"
    rows = [row | {"source_len": 100, "target_len": 5} for row in tone_rows(tmp_path)[:4]]
    listed = write_rows(tmp_path / "rows.jsonl", rows)
    options = {"model": base, "output_dir": theirs, "device": "cpu", "disable_update": "true"}
    options |= {"train_data_set_list": listed, "valid_data_set_list": listed}
    options |= {"dataset_conf.index_ds": "IndexDSJsonl", "dataset_conf.num_workers": 0}
    options |= {"dataset_conf.batch_type": "token", "dataset_conf.batch_size": 250}
    options |= {"dataset_conf.batch_sampler": "BatchSampler", "train_conf.max_epoch": 1}
    options |= {"optim": "adamw", "optim_conf.lr": 0.01}
    options |= {"scheduler": "warmuplr", "scheduler_conf.warmup_steps": 1}
    words = [f"++{key}={value}" for key, value in options.items()]
    subprocess.run([sys.executable, "-m", "funasr.bin.train", *words], check=True, cwd=tmp_path)

    def gap(folder):
        model = peer.load(folder)
        with torch.no_grad():
            expected = model.model.encoder(*peer.batch_of(model, chinese[:1]))[0][0]
        return largest_gap(probe("outputs", folder, chinese[:1])["encoded.0"], expected)

    assert gap(theirs) <= 1e-3
    stapes.train(theirs, rows, tmp_path / "run", "--max-steps 1 --threads 1")
    moved = shutil.copytree(tmp_path / "run" / "best", tmp_path / "moved")
    for folder in (base, theirs, tmp_path / "run"):
        shutil.rmtree(folder)
    assert str(tmp_path) not in (moved / "config.yaml").read_text()
    assert gap(moved) <= 1e-3
