"""Speech and models that are made once, by the program itself, and never changed by a test."""

import array
import signal

import pytest
from end_to_end.archives import FIXTURES, fixture
from end_to_end.program import Stapes, tensor_places
from end_to_end.tones import speak, write_architecture, write_csv, write_manifest

# Under nohup, the program would inherit the ignoring of a signal that tests send. A handler is not
# inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def english(store):
    return speak(store, "en", 24)


@pytest.fixture(scope="session")
def french(store):
    return speak(store, "fr", 24)


@pytest.fixture(scope="session")
def architecture(store):
    return write_architecture(store / "architecture")


@pytest.fixture(scope="session")
def bilingual(build, store, architecture, english, french):
    """The folder and the output of a run that learns both languages from scratch."""
    rows = [row | {"lang": "en"} for row in english] + [row | {"lang": "fr"} for row in french]
    result = Stapes(build / "stapes", store).run(
        "train",
        base=architecture,
        train=write_manifest(store / "both.json", rows),
        val=write_csv(store / "both.csv", english[:6] + french[:6]),
        exp="bilingual",
        lr=0.005,
        batch_size=8,
        max_steps=250,
        val_interval=125,
        monitor="loss",
        augment="off",
        threads=1,
    )
    return store / "bilingual", result


@pytest.fixture(scope="session")
def model(bilingual):
    return bilingual[0] / "best"


@pytest.fixture(scope="session")
def training(store, architecture, english):
    """The flags of a short run: three steps an epoch, the last with a smaller batch."""
    return {
        "base": architecture,
        "train": write_csv(store / "train.csv", english[:10]),
        "val": write_csv(store / "dev.csv", english[10:13]),
        "exp": "run",
        "language": "en",
        "lr": 0.003,
        "max_steps": 4,
        "max_tokens": 4,
        "threads": 1,
    }


@pytest.fixture
def stapes(build, tmp_path, training):
    return Stapes(build / "stapes", tmp_path, training)


@pytest.fixture
def nemo(build, tmp_path):
    """The program, with the flags of a short run of a NeMo model."""
    flags = {"base": fixture("hybrid"), "train": FIXTURES / "clips.json", "exp": "run"}
    return Stapes(build / "stapes", tmp_path, flags | {"max_steps": 2, "threads": 1})


@pytest.fixture
def run(tmp_path):
    """The folder that `stapes.train` fills."""
    return tmp_path / "run"


@pytest.fixture
def poisoned(stapes, tmp_path):
    """A model with finite weights, in which the embeddings of "q" and of the last position add up
    to infinity."""
    untied = write_architecture(tmp_path / "untied", tie_word_embeddings=False)
    stapes.train(base=untied, exp="poisoned", val=None, max_steps=1)
    path = tmp_path / "poisoned/best/model.safetensors"
    content = bytearray(path.read_bytes())
    huge = array.array("f", [3e38]).tobytes()
    for name, row in [("tokens", ord("q") - ord("!")), ("positions", 15)]:
        start = tensor_places(content)[f"model.decoder.embed_{name}.weight"].start + row * 32 * 4
        content[start : start + 4] = huge
    path.write_bytes(content)
    return {"base": path.parent, "val": None, "batch_size": 1, "no_shuffle": True}
