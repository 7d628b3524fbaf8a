"""Where the live comparisons find the program and real speech."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("comparison")

from clips import read_rows  # noqa: E402
from comparison import Stapes  # noqa: E402

# These have environments of their own, so their tests run only when their folder is named.
collect_ignore = ["espnet", "funasr", "nemo", "runtimes"]


@pytest.fixture(scope="session")
def stapes(build):
    return Stapes(build)


@pytest.fixture(scope="session")
def speech():
    if "STAPES_SPEECH" not in os.environ:
        pytest.skip("set STAPES_SPEECH to a folder of corpora")
    return Path(os.environ["STAPES_SPEECH"]).resolve()


@pytest.fixture(scope="session")
def librispeech(speech):
    """The clips of each split that fit Whisper's window."""
    folder = speech / "librispeech"
    splits = {name: read_rows(folder / f"{name}.json") for name in ("train", "dev", "test")}
    return {name: [row for row in rows if row["duration"] <= 30] for name, rows in splits.items()}
