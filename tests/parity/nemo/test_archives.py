"""Tars, torch's files and .nemo archives against tarfile, torch, OmegaConf and NeMo."""

import io
import itertools
import json
import os
import pickle
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
import torch
from omegaconf import OmegaConf
from safetensors.torch import load_file

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def probe(tmp_path):
    program = Path(os.environ["STAPES_BUILD"]) / "tests" / "formats" / "probe_archives"

    def run(command, source, fails=False):
        output = tmp_path / "out" / "result"
        output.parent.mkdir(exist_ok=True)
        done = subprocess.run(
            [program, command, source, output], capture_output=True, text=True, env={"LANG": "C"}
        )
        assert done.returncode == int(fails), done.stderr
        return done.stderr if fails else output

    return run


def member(archive, name):
    with tarfile.open(archive) as tar:
        return tar.extractfile(f"./{name}").read()


def weights_of(archive):
    return torch.load(io.BytesIO(member(archive, "model_weights.ckpt")), weights_only=True)


def config_of(archive, resolve=False):
    text = member(archive, "model_config.yaml").decode()
    return OmegaConf.to_container(OmegaConf.create(text), resolve=resolve)


def assert_same_weights(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        torch.testing.assert_close(actual[name], tensor, rtol=0, atol=0)


def assert_same_config(actual, expected):
    """The text shows the types and the order, which == would pass over."""
    assert repr(actual) == repr(expected)


def awkward_tensors():
    torch.manual_seed(0)
    base = torch.randn(7, 50, 401)
    tensors = {"whole": base, "tied": base, "scalar": base[1, 2, 3], "empty": base[:, :0]}
    for dtype in (torch.float16, torch.bfloat16, torch.float64, torch.int32, torch.int64):
        tensors[f"{dtype}"] = (base * 99).to(dtype)
        tensors[f"{dtype}.view"] = tensors[f"{dtype}"].permute(2, 0, 1)[3::5, 1:]
    return tensors | {"expanded": base[0, 0].expand(3, -1), "é": torch.nn.Parameter(base[2])}


@pytest.mark.parametrize(
    "options",
    [{}, {"pickle_protocol": 3}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}],
)
def test_what_torch_saves_is_read(probe, tmp_path, options):
    torch.save(awkward_tensors(), tmp_path / "any name.pt", **options)
    copy = weights_of(probe("pack-weights", tmp_path / "any name.pt"))
    assert_same_weights(copy, awkward_tensors())


def test_device_tags_and_absent_checksums_do_not_matter(probe, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda _: "cuda:3")
    monkeypatch.setattr(torch.serialization, "get_crc32_options", lambda: False)
    torch.save(awkward_tensors(), tmp_path / "a.pt")
    assert not any(info.CRC for info in zipfile.ZipFile(tmp_path / "a.pt").infolist())
    assert b"cuda:3" in (tmp_path / "a.pt").read_bytes()
    assert_same_weights(weights_of(probe("pack-weights", tmp_path / "a.pt")), awkward_tensors())


def test_what_is_written_can_be_mapped_and_unzipped(probe, tmp_path):
    torch.save(awkward_tensors(), tmp_path / "a.pt")
    written = tmp_path / "b.pt"
    written.write_bytes(member(probe("pack-weights", tmp_path / "a.pt"), "model_weights.ckpt"))
    mapped = torch.load(written, weights_only=True, mmap=True)
    assert_same_weights(mapped, awkward_tensors())
    assert all(tensor.data_ptr() % 64 == 0 for tensor in mapped.values())
    assert zipfile.ZipFile(written).testzip() is None


class Custom:
    def __reduce__(self):
        return print, ("this is never run",)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_other_objects_are_inert(probe, tmp_path, protocol):
    loop = []
    loop.append((loop, loop, loop, loop))
    extras = [Custom(), {1, 2}, frozenset([3]), b"\0", bytearray(9), 2**99, "\ud800", loop[0]]
    weights = {"a": torch.ones(2)}
    checkpoint = {"extras": extras, "random": torch.get_rng_state(), "state_dict": weights}
    torch.save(checkpoint, tmp_path / "a.ckpt", pickle_protocol=protocol)
    assert_same_weights(weights_of(probe("pack-weights", tmp_path / "a.ckpt")), weights)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ({"a": Custom()}, ".print"),
        ({"a": torch.eye(2).to_sparse()}, "torch._utils._rebuild_sparse_tensor"),
        ({"a": torch.ones(2, dtype=torch.bool)}, "torch.BoolStorage"),
        ({"a": torch.ones(2)._neg_view()}, "negated"),
        ({"a": torch.ones(1).expand(2**40)}, "does not fit its storage"),
        ({"epoch": 3}, "tensor epoch: not a tensor"),
        (torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear"),
    ],
)
def test_weights_that_are_not_plain_are_refused(probe, tmp_path, saved, cause):
    torch.save(saved, tmp_path / "a.pt")
    message = probe("pack-weights", tmp_path / "a.pt", fails=True)
    assert message.startswith(f"{tmp_path}/a.pt: ")
    assert cause in message


def test_whispers_pickled_weights_equal_its_safetensors(probe, tmp_path):
    expected = load_file(FIXTURES / "whisper/model/model.safetensors")
    expected["proj_out.weight"] = expected["model.decoder.embed_tokens.weight"]
    torch.save(expected, tmp_path / "pytorch_model.bin")
    assert_same_weights(weights_of(probe("pack-weights", tmp_path / "pytorch_model.bin")), expected)

    places = {name: f"pytorch_model-{i % 3}.bin" for i, name in enumerate(expected)}
    for shard in set(places.values()):
        torch.save({k: v for k, v in expected.items() if places[k] == shard}, tmp_path / shard)
    index = tmp_path / "pytorch_model.bin.index.json"
    index.write_text(json.dumps({"weight_map": places}))
    assert_same_weights(weights_of(probe("pack-weights", index)), expected)


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_member_above_8_gib_is_listed(probe, tmp_path, form):
    with (tmp_path / "a.tar").open("wb") as file:
        for name, size in (("大" * 90, 9 << 30), ("after", 512)):
            info = tarfile.TarInfo(name)
            info.size = size
            file.write(info.tobuf(form))
            file.seek(size, os.SEEK_CUR)
        file.write(bytes(1024))
    with tarfile.open(tmp_path / "a.tar") as tar:
        expected = [f"{info.name} {info.offset_data} {info.size}" for info in tar]
    assert probe("list-tar", tmp_path / "a.tar").read_text().splitlines() == expected


def test_scalars_keep_the_types_that_omegaconf_gives(probe, tmp_path):
    words = "yes No ON off y n true Null ~ .inf -.INF .nan -.nan 0x1F 0b11 0o7 1e-5 2001-01-01"
    short = ("".join(letters) for letters in itertools.product("018_.e-+:", repeat=4))
    spellings = words.split() + [word for word in short if not word.endswith(":")]
    source = tmp_path / "a.yaml"
    lines = [f"k{i}: {word}" for i, word in enumerate(spellings)]
    source.write_text("\n".join([*lines, "keys: {1: a, '2': b, no: c, 1.5: d, 'on': e}"]))
    expected = OmegaConf.to_container(OmegaConf.load(source))
    assert_same_config(config_of(probe("repack", source)), expected)


def test_strings_survive(probe, tmp_path):
    labels = ["'", '"', " ", "", "n", "null", "1", "1e3", "▁é", "😀", "\u200c", "\ufeff", "a: b"]
    labels += ["\t", "\n", "\xa0", "#", "a #b", "-", "<<", "=", "\\", "$", "{", "???", "a "]
    config = {"labels": labels, "keys": dict.fromkeys(labels, 1), "nothing": {}, "big": 1e300}
    OmegaConf.save(config | {"path": Path("/a/b")}, tmp_path / "a.yaml")
    assert_same_config(config_of(probe("repack", tmp_path / "a.yaml")), config | {"path": "/a/b"})


def test_references_resolve_as_omegaconfs_do(probe, tmp_path):
    model = {
        "a": {"b": [1, {"c": 2.0}], "near": "${.b[0]}", "far": "${..key}", "none": None},
        "key": "b",
        "alias": "${model.a}",
        "through": "${model.alias.b.1.c}",
        "nested": "${model.a.${model.key}}",
        "text": "${name}/${ model.through }_${model.a.none}_${rate}_${flag}",
        "list": ["${..key}", "${model[a][b][0]}"],
        "escaped": r"\${name} \\${name}",
    }
    config = OmegaConf.create({"name": "x", "rate": 1e-5, "flag": True, "model": model})
    OmegaConf.save(config, tmp_path / "a.yaml")
    expected = OmegaConf.to_container(config.model, resolve=True)
    assert_same_config(config_of(probe("repack", tmp_path / "a.yaml"), resolve=True), expected)


@pytest.mark.parametrize("name", ["citrinet", "tdt"])
def test_nemo_restores_what_is_written(probe, tmp_path, name):
    from nemo.collections.asr.models import ASRModel

    original = FIXTURES / "nemo" / f"{name}.nemo"
    written = shutil.copy(probe("repack", original), tmp_path / "a.nemo")
    assert_same_config(config_of(written), config_of(original))
    model = ASRModel.restore_from(str(written))
    assert_same_weights(model.state_dict(), weights_of(original))
    # Saving again takes the artifacts from our archive.
    model.save_to(tmp_path / "b.nemo")
    pieces = config_of(original)["tokenizer"]["model_path"].removeprefix("nemo:")
    assert member(tmp_path / "b.nemo", pieces) == member(original, pieces)


def test_the_oldest_archives_are_gzip_around_the_old_form(probe, tmp_path):
    with tarfile.open(tmp_path / "old.nemo", "w:gz") as tar:
        (tmp_path / "config").write_text("encoder: {cls: A, params: {width: 3}}")
        tar.add(tmp_path / "config", "./model_config.yaml")
        tar.add(FIXTURES / "formats" / "counting_old.pt", "./model_weights.ckpt")
    written = probe("repack", tmp_path / "old.nemo")
    assert_same_config(config_of(written), {"encoder": {"_target_": "A", "width": 3}})
    assert_same_weights(weights_of(written), torch.load(FIXTURES / "formats" / "counting_old.pt"))


def test_a_checkpoint_gives_what_lightning_saved(probe):
    path = FIXTURES / "formats" / "tiny.ckpt"
    checkpoint = torch.load(path, weights_only=False)
    written = probe("repack", path)
    assert_same_weights(weights_of(written), checkpoint["state_dict"])
    expected = OmegaConf.to_container(checkpoint["hyper_parameters"]["cfg"])
    assert_same_config(config_of(written), expected)
