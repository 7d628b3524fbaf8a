"""Writes the inputs that each fuzz target starts from into FOLDER/TARGET: those in seeds/, and
others that are put together from the fixtures. bundle.h describes an input of several files.

FOLDER/TARGET.dict lists words for libFuzzer to try, which are taken from the target's sources."""

import gzip
import io
import json
import re
import shutil
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
FIXTURES = HERE.parent / "fixtures"
CONFIG = "model_config.yaml"
WEIGHTS = "model_weights.ckpt"

# Where each target's words are spelled, under src/.
SOURCES = {
    "json": "formats/json.c",
    "yaml": "formats/yaml*.c formats/omegaconf_resolve.c formats/nemo_config.c settings/*.c",
    "torch": "formats/torch_read.c formats/omegaconf_pickle.c formats/nemo_config.c",
    "dcp": "formats/dcp_read.c formats/mindspeed.c formats/torch_read.c",
    "safetensors": "formats/safetensors.c formats/tensor_file.c",
    "archive": "formats/tar_read.c formats/nemo_*",
    "tokenizer": "text/bpe*.c text/vocabulary*.c",
    "text": "text/english*.c",
    "model": "models/*/*.c",
    "corpus": "data/**/*.c",
    "audio": "audio/*.c",
    "run": "train/state.c train/metrics.c train/checkpoint.c settings/options.c",
    "hub": "formats/hub*.c formats/download.c",
    "features": "formats/kaldi_*.c formats/npy.c formats/feature_files.c formats/cmvn_file.c",
    "preprocess": "audio/preprocess.c audio/steps/*.c formats/cmvn_file.c",
    "mvn": "formats/mvn_file.c",
    "llm": "models/funasr/llm.c",
}
NUMBERS = ["0", "-1", "0.5", "1e308", "NaN", "16384", "2147483647", "9223372036854775807"]

# Contents by name: the files of one input, or the seeds of one target.
Files = dict[str, bytes]


def bundle(files: Files) -> bytes:
    return b"\n".join(f"==> {name} <==\n".encode() + content for name, content in files.items())


def fixtures(pattern: str) -> Files:
    return {path.name: path.read_bytes() for path in sorted(FIXTURES.glob(pattern))}


def within(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": content for name, content in files.items()}


def untar(archive: bytes) -> Files:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        files = {Path(member.name).name: tar.extractfile(member) for member in tar}
        return {name: file.read() for name, file in files.items() if file}


def unzip(archive: bytes) -> Files:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def torch_seeds() -> Files:
    zipped = fixtures("formats/counting.pt") | fixtures("formats/tiny.ckpt")
    seeds = zipped | fixtures("formats/counting_old.pt")
    for name, archive in zipped.items():
        members = unzip(archive)
        seeds[f"{name}-members"] = bundle(within(name, members))
        [seeds[f"{name}-pickle"]] = [data for key, data in members.items() if key.endswith(".pkl")]
    return seeds


def dcp_seeds() -> Files:
    seeds = {}
    for folder in (FIXTURES / "formats/mindspeed").iterdir():
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        seeds[folder.name] = bundle({str(p.relative_to(folder)): p.read_bytes() for p in paths})
    return seeds


def safetensors_seeds() -> Files:
    files = {"a.index.json": b'{"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}}'}
    for name in "ab":
        header = f'{{"{name}": {{"dtype": "F16", "shape": [2, 1], "data_offsets": [0, 4]}}}}'
        files[f"{name}.safetensors"] = struct.pack("<Q", len(header)) + header.encode() + bytes(4)
    return fixtures("formats/*.safetensors") | {"shards": bundle(files)}


def archive_seeds() -> Files:
    [tiny] = fixtures("formats/tiny.nemo").values()
    members = untar(tiny)
    checkpoint = {"a--last.ckpt": (FIXTURES / "formats/tiny.ckpt").read_bytes()}
    compressed = fixtures("formats/*.tar.gz")
    plain = {name[:-3]: gzip.decompress(data)[:5120] for name, data in compressed.items()}
    return {
        **compressed,
        **plain,
        "whole": tiny[:9216],
        "compressed": bundle({"model.gz": tiny[:9216]}),
        "members": bundle(within("run/a.nemo", members)),
        "unpacked": bundle(within("folder", members)),
        "checkpoint": bundle(checkpoint | within("a.nemo", members)),
    }


def nemo_seeds() -> Files:
    seeds = {}
    for name, archive in fixtures("nemo/*.nemo").items():
        members = untar(archive)
        tokenizer = {key: data for key, data in members.items() if key.endswith(".model")}
        seeds[name] = bundle({CONFIG: members[CONFIG]} | tokenizer)
    members = untar((FIXTURES / "nemo/ctc_conformer.nemo").read_bytes())
    weights = within(WEIGHTS, unzip(members.pop(WEIGHTS)))
    # Few enough files for one input, with the pickle among them.
    few = dict(list(weights.items())[:8])
    return seeds | {"cut-weights": bundle(within("a.nemo", members | few))}


def whisper_seeds() -> Files:
    files = fixtures("whisper/model/config.json") | fixtures("whisper/model/*_config.json")
    files["vocab.json"] = b'{"a": 0, "<|startoftranscript|>": 268, "<|notimestamps|>": 279}'
    files["merges.txt"] = b""
    weights = {"model.safetensors": (FIXTURES / "formats/counting.safetensors").read_bytes()}
    return {"whisper": bundle(files), "whisper-folder": bundle(within("a", files | weights))}


def sensevoice_seeds() -> Files:
    """An architecture, with its tokenizer and statistics."""
    files: Files = {}
    for name in ("config.yaml", "configuration.json", "pieces.bpe.model", "am.mvn"):
        files |= fixtures(f"funasr/sensevoice/{name}")
    return {"sensevoice": bundle(files)}


def nano_seeds() -> Files:
    """An architecture: the fixture's weights are too large for an input."""
    llm = within("Qwen3-0.6B", fixtures("funasr/nano/Qwen3-0.6B/*"))
    return {"nano": bundle(fixtures("funasr/nano/config.yaml") | llm)}


def llm_seeds() -> Files:
    ends = {"generation_config.json": b'{"eos_token_id": [1, 2]}'}
    return {
        kind: bundle(fixtures(f"qwen/{kind}/config.json") | ends) for kind in ("qwen3", "llama")
    }


def corpus_seeds() -> Files:
    clip = (HERE / "seeds/audio/tone.flac").read_bytes()
    row = b'{"audio_filepath": "a.flac", "text": "a", "offset": 0.01, "duration": 0.02}'
    return {
        "stretch": bundle({"a.json": row, "a.flac": clip}),
        "member": bundle({"tarred_audio_manifest.json": row, "audio_0.tar/a.flac": clip}),
    }


def ffmpeg_seeds() -> Files:
    """mock_ffmpeg.c describes the files."""
    blocks = "#sample_rate 0: 1000\n"
    blocks += "".join(f"0, {at}, {at}, 10000, 40000, 0x0\n" for at in (0, 10000))
    files = {
        "clip": b"\0\0\0\x10ftypM4A ",
        "blocks": blocks.encode(),
        "samples": b".snd" + struct.pack(">5I", 24, 0, 6, 1000, 1) + bytes(4400),
    }
    failure = {"messages": b"[mov @ 0x1] [warning] odd\n[error] file:/dev/stdin: partial file\n"}
    return {"ffmpeg": bundle(files), "ffmpeg-fails": bundle(files | failure)}


def espnet_seeds(with_steps: bool) -> Files:
    """fuzz_features.c describes the files. Each seed has only those that its case names."""
    files = fixtures("espnet/features/*")
    seeds = {}
    for number, case in enumerate(json.loads(files["cases.json"])["cases"]):
        first = {"feat": f"{case['filetype']} {case['feat']}".encode()}
        if with_steps:
            first["preprocess.yaml"] = json.dumps({"process": case["process"]}).encode()
        text = b" ".join(first.values())
        text += b" ".join(files[name] for name in files if ".scp" in name and name.encode() in text)
        if bool(case["process"]) == with_steps and b".h5" not in text:
            named = {name: data for name, data in files.items() if name.encode() in text}
            seeds[str(number)] = bundle(first | named)
    members = {"feat": b"npz a.npz:a"} | within("a.npz", unzip(files["feats.npz"]))
    return seeds if with_steps else seeds | {"members": bundle(members)}


def from_fixtures() -> dict[str, Files]:
    configs = {name: untar(data)[CONFIG] for name, data in fixtures("nemo/[ht]*.nemo").items()}
    recipes = {path.name: path.read_bytes() for path in HERE.parents[1].glob("recipes/an4/*.yaml")}
    bpe = fixtures("text/tokenizer/*") | fixtures("whisper/model/tokenizer_config.json")
    qwen = bundle(fixtures("qwen/tokenizer/*"))
    return {
        "json": fixtures("whisper/model/*config.json"),
        "yaml": configs | recipes,
        "torch": torch_seeds(),
        "dcp": dcp_seeds(),
        "safetensors": safetensors_seeds(),
        "archive": archive_seeds(),
        "tokenizer": fixtures("text/pieces/*.model") | {"bpe": bundle(bpe), "qwen": qwen},
        "model": nemo_seeds()
        | whisper_seeds()
        | nano_seeds()
        | sensevoice_seeds()
        | fixtures("nemo/ctc_conformer.nemo"),
        "corpus": fixtures("nemo/clips.json") | corpus_seeds(),
        "audio": fixtures("audio/*.wav") | ffmpeg_seeds(),
        "features": espnet_seeds(with_steps=False),
        "preprocess": espnet_seeds(with_steps=True),
        "llm": llm_seeds(),
        "mvn": fixtures("funasr/encoder/am.mvn"),
    }


def dictionary(patterns: str) -> str:
    """The short string literals without spaces or escapes; "a|b" gives a and b."""
    words = {*NUMBERS, "null", "true", "[]", "{}"}
    for pattern in patterns.split():
        for path in (HERE.parents[1] / "src").glob(pattern):
            code = re.sub("#include.*", "", path.read_text(encoding="utf-8"))
            for literal in re.findall(r'"((?:[^"\\\n]|\\.)*)"', code):
                words.update(literal.split("|"))
    usable = [word for word in words if re.fullmatch(r"[!#$&-\[\]-~]{1,60}", word)]
    return "".join(f'"{word}"\n' for word in sorted(usable))


def main() -> None:
    out = Path(sys.argv[1])
    shutil.copytree(HERE / "seeds", out, dirs_exist_ok=True)
    for target, seeds in from_fixtures().items():
        (out / target).mkdir(exist_ok=True)
        for name, content in seeds.items():
            (out / target / f"fixture-{name}").write_bytes(content)
    for target, patterns in SOURCES.items():
        (out / f"{target}.dict").write_text(dictionary(patterns))


if __name__ == "__main__":
    main()
