"""ESPnet's decoder on a model whose features and dictionary were made for the user."""

import json
import os
import subprocess

import kaldiio
import numpy as np
import pytest
import soundfile
import torch
from espnet.bin import asr_recog
from espnet.transform.spectrogram import logmelspectrogram
from espnet.utils.io_utils import LoadInputsAndTargets

TINY = (
    "--etype blstmp --elayers 1 --eunits 16 --eprojs 16 --subsample 1_2 --mtlalpha 0.5 --dunits 16 "
    "--adim 8 --aconv-chans 2 --aconv-filts 3 --backend pytorch --ngpu 0 --epochs 1 --batch-size 3"
)
SEARCH = "--beam-size 2 --ctc-weight 0.5 --penalty 1"


def test_espnet_decodes_sound_files_as_we_do(build, speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    row = json.loads((speech / "librispeech/dev.json").read_text().splitlines()[0])
    samples, rate = soundfile.read(speech / "librispeech" / row["audio_filepath"], dtype="int16")
    clips = {f"u{i}": samples[i * rate : (i + 1) * rate] for i in range(3)}
    utterances = {}
    for name, clip in clips.items():
        soundfile.write(f"{name}.wav", clip, rate)
        sound = {"name": "input1", "feat": f"{name}.wav", "filetype": "sound", "shape": [rate]}
        target = {"name": "target1", "tokenid": "3", "token": "a", "text": "a", "shape": [1, 6]}
        utterances[name] = {"input": [sound], "output": [target], "utt2spk": name}
    (tmp_path / "data.json").write_text(json.dumps({"utts": utterances}))
    (tmp_path / "list.csv").write_text("".join(f"{name}.wav,a b\n" for name in clips))
    (tmp_path / "masks.yaml").write_text("process: [{type: time_mask, T: 5, n_mask: 1}]\n")
    data = "--train-json list.csv --valid-json list.csv --preprocess-conf masks.yaml --outdir run"
    stapes = os.fspath(build / "stapes")
    subprocess.run([stapes, "asr_train", *f"{TINY} {data}".split()], check=True)

    plain = np.vstack([logmelspectrogram(clip, rate, 80, 512, 160, 400) for clip in clips.values()])
    sums = kaldiio.load_mat("run/model.cmvn.ark")
    assert sums[0, -1] == len(plain)
    np.testing.assert_allclose(sums[0, :-1] / len(plain), plain.mean(axis=0), atol=1e-4)
    steps = json.loads((tmp_path / "run/model.json").read_text())[2]["preprocess_conf"]
    load = LoadInputsAndTargets(preprocess_conf=steps, preprocess_args={"train": False})
    normalised = np.vstack(load(list(utterances.items()))[0])
    np.testing.assert_allclose(normalised.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(normalised.std(axis=0), 1, atol=1e-3)

    files = "--model run/model.loss.best --recog-json data.json --result-label theirs.json"
    asr_recog.main(f"--backend pytorch --ngpu 0 {files} {SEARCH}".split())
    theirs = json.loads((tmp_path / "theirs.json").read_text())["utts"]
    texts = [theirs[name]["output"][0]["rec_text"].replace("<eos>", "") for name in clips]
    search = SEARCH.replace("--ctc-weight", "--decode-ctc-weight")
    files = "--model run/model.loss.best --data data.json --hyps ours.json"
    subprocess.run([stapes, "eval", *f"{files} {search}".split()], check=True)
    ours = [json.loads(line) for line in (tmp_path / "ours.json").read_text().splitlines()]
    assert [line["pred_text"].split() for line in ours] == [text.split() for text in texts]
    assert any(text.strip() for text in texts)


ARRAY = "--use-frontend true --use-beamformer true --blayers 1 --bunits 8 --bprojs 8 --badim 8"
TWO_ENCODERS = (
    "--num-encs 2 --model-module espnet.nets.pytorch_backend.e2e_asr_mulenc:E2E --han-dim 8 "
    "--han-type add --weights-ctc-train 0.5 --weights-ctc-train 0.5"
)


@pytest.mark.parametrize(("flags", "channels"), [(ARRAY, [3]), (TWO_ENCODERS, [1, 1])])
def test_espnet_decodes_arrays_and_several_inputs(
    build, speech, tmp_path, monkeypatch, flags, channels
):
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    row = json.loads((speech / "librispeech/dev.json").read_text().splitlines()[0])
    samples, rate = soundfile.read(speech / "librispeech" / row["audio_filepath"], dtype="int16")
    random, utterances = np.random.default_rng(0), {}
    for name, clip in zip("uvw", samples[: 3 * rate].reshape(3, rate, 1), strict=True):
        inputs = []
        for number, count in enumerate(channels, 1):
            heard = clip / number**2 + random.normal(0, 100, (rate, count))
            soundfile.write(f"{name}{number}.flac", heard.astype(np.int16), rate)
            sound = {"feat": f"{name}{number}.flac", "filetype": "sound", "shape": [rate]}
            inputs.append(sound | {"name": f"input{number}"})
        target = {
            "name": "target1",
            "tokenid": "2 3",
            "token": "a b",
            "text": "ab",
            "shape": [2, 5],
        }
        utterances[name] = {"input": inputs, "output": [target], "utt2spk": name}
    (tmp_path / "data.json").write_text(json.dumps({"utts": utterances}))
    (tmp_path / "units").write_text("<unk> 1\na 2\nb 3\n")
    data = "--train-json data.json --valid-json data.json --dict units --outdir run"
    stapes = os.fspath(build / "stapes")
    subprocess.run([stapes, "asr_train", *f"{TINY} {flags} {data}".split()], check=True)

    sizes, _, arguments = json.loads((tmp_path / "run/model.json").read_text())
    load = LoadInputsAndTargets(
        preprocess_conf=arguments["preprocess_conf"], preprocess_args={"train": False}
    )
    *loaded, _ = load(list(utterances.items()))
    if len(channels) == 1:
        assert sizes == 257 and loaded[0][0].shape == (101, 3, 257)
    else:
        pooled = np.vstack(loaded[0] + loaded[1])
        assert sizes == [80, 80]
        np.testing.assert_allclose(pooled.mean(axis=0), 0, atol=1e-3)
        np.testing.assert_allclose(pooled.std(axis=0), 1, atol=1e-3)

    files = "--model run/model.loss.best --recog-json data.json --result-label theirs.json"
    encoders = f"--num-encs {len(channels)}" + " --weights-ctc-dec 0.5" * len(channels)
    asr_recog.main(f"--backend pytorch --ngpu 0 {encoders} {files} {SEARCH}".split())
    theirs = json.loads((tmp_path / "theirs.json").read_text())["utts"]
    texts = [theirs[name]["output"][0]["rec_text"].replace("<eos>", "") for name in utterances]
    search = SEARCH.replace("--ctc-weight", "--decode-ctc-weight")
    files = "--model run/model.loss.best --data data.json --hyps ours.json"
    subprocess.run([stapes, "eval", *f"{files} {search}".split()], check=True)
    ours = [json.loads(line) for line in (tmp_path / "ours.json").read_text().splitlines()]
    assert [line["pred_text"] for line in ours] == texts
    assert any(texts)
