"""The NeMo fixtures, and reading and changing NeMo's and torch's files without either."""

import io
import json
import math
import pickle
import pickletools
import tarfile
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).parents[1] / "fixtures" / "nemo"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))
CONFIG = "model_config.yaml"
WEIGHTS = "model_weights.ckpt"

# A tensor's type, shape and bytes.
Tensor = tuple[str, tuple[int, ...], bytes]


def fixture(kind: str) -> Path:
    return FIXTURES / f"{kind}.nemo"


def members(model: Path) -> dict[str, bytes]:
    """Of a .nemo file, or of the one in a saved model's folder."""
    with tarfile.open(model / "model.nemo" if model.is_dir() else model) as tar:
        files = {Path(member.name).name: tar.extractfile(member) for member in tar}
        return {name: file.read() for name, file in files.items() if file}


def config_of(model: Path) -> str:
    return members(model)[CONFIG].decode()


def pack(path: Path, files: dict[str, bytes]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def edited_config(kind: str, changes: dict[str, str]) -> str:
    """Each key is a piece of the text, which is replaced wherever it stands."""
    config = config_of(fixture(kind))
    for old, new in changes.items():
        assert old in config, old
        config = config.replace(old, new)
    return config


def edited(path: Path, kind: str, changes: dict[str, str]) -> Path:
    return pack(path, members(fixture(kind)) | {CONFIG: edited_config(kind, changes).encode()})


def architecture_of(path: Path, kind: str, changes: dict[str, str]) -> Path:
    path.write_text(edited_config(kind, changes), encoding="utf-8")
    return path


def weights_of(model: Path) -> dict[str, Tensor]:
    return read_torch_file(members(model)[WEIGHTS])


def read_torch_file(content: bytes) -> dict[str, Tensor]:
    """Every tensor must fill its storage in order."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    files = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}

    def rebuild(storage: Any, offset: int, shape: tuple[int, ...], *_: Any) -> Tensor:
        _, kind, key, _, count = storage
        assert (offset, count) == (0, math.prod(shape))
        return kind, shape, files[f"data/{key}"]

    class Reader(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return {"OrderedDict": OrderedDict, "_rebuild_tensor_v2": rebuild}.get(name, name)

        def persistent_load(self, storage: Any) -> Any:
            return storage

    return dict(Reader(io.BytesIO(files["data.pkl"])).load())


def write_torch_file(path: Path, tensors: dict[str, tuple[list[int], bytes]]) -> None:
    """As torch.save writes a state dict of floats. The pickle is spelt out, since Python would
    want to import the classes that it names."""

    def value(item: object) -> bytes:
        return pickletools.optimize(pickle.dumps(item, protocol=2))[2:-1]

    program = b"\x80\x02}("
    for key, (name, (shape, _)) in enumerate(tensors.items()):
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        program += value(name) + b"ctorch._utils\n_rebuild_tensor_v2\n(("
        program += value("storage") + b"ctorch\nFloatStorage\n"
        program += b"".join(map(value, [str(key), "cpu", math.prod(shape)])) + b"tQ"
        program += b"".join(map(value, [0, tuple(shape), tuple(strides), False]))
        program += b"ccollections\nOrderedDict\n)RtR"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", program + b"u.")
        archive.writestr("model/version", "3\n")
        for key, (_, content) in enumerate(tensors.values()):
            archive.writestr(f"model/data/{key}", content)
