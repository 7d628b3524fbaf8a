"""Rows with channels, several inputs or several outputs, from their files to a trained model."""

import array
import json
import random
import shutil
import wave

import pytest
from end_to_end.archives import fixture
from end_to_end.program import complaint
from end_to_end.test_espnet_data import FEATURES, TINY, UNITS, row, write_data
from end_to_end.tones import write_manifest

ARRAY = {"use_frontend": "true", "use_beamformer": "true", "n_mels": 8}
ARRAY |= {"blayers": 1, "bunits": 4, "bprojs": 4, "badim": 4}
VOICES = {"num_spkrs": 2, "etype": "vggblstmp", "elayers_sd": 1, "subsample": "1_1_1"}
ENCODERS = {"num_encs": 2, "han_dim": 4, "weights_ctc_train": [0.5, 0.5]}
ENCODERS |= {"model_module": "espnet.nets.pytorch_backend.e2e_asr_mulenc:E2E"}


def write_channels(path, seeds, count=2400, rate=16000):
    """A channel of noise for each seed."""
    draws = [random.Random(seed) for seed in seeds]
    samples = [round(draw.random() * 6000) - 3000 for _ in range(2400) for draw in draws]
    with wave.open(str(path), "wb") as file:
        file.setparams((len(seeds), 2, rate, 0, "NONE", ""))
        file.writeframes(array.array("h", samples).tobytes() * (count // 2400))
    return str(path)


def sound(*paths, texts=("a b",)):
    inputs = [row("sound", path, [1])["input"][0] for path in paths]
    return {"input": inputs, "output": [row("", "", [], text)["output"][0] for text in texts]}


@pytest.fixture
def train(stapes, tmp_path):
    (tmp_path / "units").write_text("".join(f"{unit} {i + 1}\n" for i, unit in enumerate(UNITS)))
    for name, seeds in {"three": [1, 2, 3], "two": [4, 5], "one": [2]}.items():
        write_channels(tmp_path / f"{name}.wav", seeds)

    def run(rows, steps=None, **flags):
        data = write_data(tmp_path / "data.json", rows) if isinstance(rows, list) else rows
        if steps:
            (tmp_path / "steps.yaml").write_text(f"process: [{steps}]\n")
        usual = {"train_json": data, "valid_json": data, "dict": "units", "outdir": "run"}
        usual |= {"preprocess_conf": steps and "steps.yaml", "threads": 1}
        return stapes.run("asr_train", **(TINY | usual | flags))

    return run


def weights(folder):
    return (folder / "model.loss.best").read_bytes()


def test_any_corpus_gives_the_front_end_all_its_channels(stapes, train, tmp_path):
    names = ["three.wav", "two.wav", "one.wav"]
    rows = [{"audio_filepath": name, "text": "a b", "duration": 0.15} for name in names]
    manifest = write_manifest(tmp_path / "manifest.json", rows)
    train([sound(name) for name in names], **ARRAY)
    idle = "every row gives one channel"
    assert idle not in train(manifest, outdir="listed", **ARRAY).stderr
    assert idle in train(manifest, outdir="mixed", channel="average", **ARRAY).stderr
    assert weights(tmp_path / "run") == weights(tmp_path / "listed") != weights(tmp_path / "mixed")
    assert json.loads((tmp_path / "run/model.json").read_text())[0] == 257
    assert "stft" in (tmp_path / "run/model.preprocess.yaml").read_text()

    def heard(path, **flags):
        flags |= {"model": "run", "threads": 1, "beam_size": 2, "nbest": 2, "format": "json"}
        return json.loads(stapes.run("transcribe", path, **flags).stdout)["nbest"]

    assert heard("three.wav", channel=1) == heard("one.wav") != heard("three.wav")


@pytest.mark.heavy
def test_a_long_array_is_decoded_in_pieces_that_its_first_channel_decides(stapes, train, tmp_path):
    train([sound("two.wav")], "{type: stft, n_fft: 32, n_shift: 800}", **(ARRAY | {"n_mels": 3}))

    path = write_channels(tmp_path / "long.wav", [1, 2], count=41 * 16000)

    def pieces(**flags):
        flags |= {"decoder": "attention", "beam_size": 2, "format": "json"}
        flags |= {"min_length_ratio": 0.01, "max_length_ratio": 0.02}
        result = stapes.run("transcribe", path, model="run", threads=1, **flags)
        assert "decoded in pieces" in result.stderr
        return [(each["start"], each["end"]) for each in json.loads(result.stdout)["segments"]]

    times = pieces()
    assert len(times) >= 3 and times[-1][1] == pytest.approx(40.95)
    assert times == pieces(channel=0)


def test_a_model_of_one_channel_is_told_which(train, tmp_path):
    assert "it has 3 channels, and the model has no --use-frontend" in complaint(
        train([sound("three.wav")], status=1)
    )
    assert "there is no channel 3" in complaint(train([sound("three.wav")], channel=3, status=1))
    train([sound("one.wav")])
    train([sound("three.wav")], channel=1, outdir="flag")
    selector = "{type: channel_selector, train_channel: 1, eval_channel: 1}"
    train([sound("three.wav")], selector, outdir="step")
    assert weights(tmp_path / "run") == weights(tmp_path / "flag") == weights(tmp_path / "step")


def test_steps_that_overflow_in_espnet_get_a_warning(stapes, train):
    rows, warning = [sound("one.wav")], "(utterance_cmvn): ESPnet squares the samples"
    scale, centre = "{type: utterance_cmvn, norm_vars: true}", "{type: utterance_cmvn}"
    nothing = "{type: utterance_cmvn, norm_means: false}"
    spectrum = "{type: spectrogram, n_fft: 16, n_shift: 160}"
    steps = f"{{type: volume_perturbation}}, {nothing}, {scale}, {centre}, {spectrum}"
    assert train(rows, steps).stderr.count(f"step 3 {warning}") == 1
    assert warning in stapes.run("transcribe", "one.wav", model="run", threads=1).stderr
    for number, steps in enumerate([f"{centre}, {scale}, {spectrum}, {scale}", scale]):
        assert warning not in train(rows, steps, outdir=f"run{number}").stderr


def test_stored_spectra_are_for_the_front_end_alone(train, tmp_path):
    shutil.copytree(FEATURES, tmp_path, dirs_exist_ok=True)
    places = [("npy", "spectra.npy"), ("hdf5", "spectra.h5:double")]
    rows = [row(*place, [4, 3, 6], "a") for place in places]
    rows.append(row("npz", "spectra.npz:mono", [4, 6], "a"))
    assert "only an RNN model with --use-frontend" in complaint(train(rows, status=1))
    real = [row("npy", "feats.npy", [20, 6])]
    assert "takes the complex spectrum" in complaint(train(real, status=1, **ARRAY))
    assert "3 of 3 rows" in train(rows, **(ARRAY | {"n_mels": 2})).stderr
    assert json.loads((tmp_path / "run/model.json").read_text())[0] == 6


def test_a_row_must_have_what_the_model_has(stapes, train, tmp_path):
    plain, inputs = sound("one.wav"), sound("one.wav", "one.wav")
    outputs = sound("one.wav", texts=["a", "b"])
    for rows, flags, cause in [
        ([inputs], {}, "it has 2 inputs, and the model has --num-encs 1"),
        ([plain, inputs], {}, "it has 2 inputs, and the model has --num-encs 1"),
        ([inputs, plain], ENCODERS, "it has 1 input, and the model has --num-encs 2"),
        ([plain, outputs], {}, "it has 2 outputs, and the model has --num-spkrs 1"),
        ([outputs, plain], VOICES, "it has 1 output, and the model has --num-spkrs 2"),
    ]:
        assert cause in train(rows, status=1, **flags).stderr
    outputs["output"][1]["token"] = "c"
    refusal = complaint(train([outputs], status=1, **VOICES))
    assert 'output 2: token 4 is "c" in this file, and "b" in the dictionary' in refusal

    model = fixture("hybrid")
    refusal = stapes.run("eval", model=model, data=write_data(tmp_path / "i", [inputs]), status=1)
    assert "it has 2 inputs, and a nemo model hears one" in refusal.stderr
    data = write_data(tmp_path / "o", [outputs])
    refusal = stapes.run("train", base=model, train=data, exp="other", status=1)
    assert "it has 2 outputs, and a nemo model learns one" in refusal.stderr


def test_check_looks_at_every_input_and_output(stapes, train, tmp_path):
    rows = [sound("one.wav", "three.wav"), sound("one.wav", "two.wav", texts=["a", ""])]
    data = write_data(tmp_path / "data.json", [*rows, sound("two.wav", "absent.wav")])
    found = stapes.json("check", data, status=1)["sets"][0]
    assert [tuple(each.values()) for each in found["layouts"]] == [(2, 1, 1), (2, 2, 1)]
    assert {each["channels"]: each["rows"] for each in found["formats"]} == {1: 2, 2: 1, 3: 1}
    assert [name for name, places in found["warnings"].items() if places] == ["empty_text"]
    (dropped,) = found["dropped_rows"]
    assert dropped["reason"] == "missing_audio" and "absent.wav" in dropped["cause"]
    data = write_data(data, rows)
    assert "2 inputs and 2 outputs: 1 row" in stapes.run("check", data).stdout
    assert "several inputs or outputs" in stapes.run("check", data, list=True, status=1).stderr
