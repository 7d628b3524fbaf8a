"""What all the comparisons with ESPnet share."""

import pytest
from espnet.asr.pytorch_backend.asr import CustomUpdater

# ESPnet's trainer assigns to this, and Chainer 7 has made it read-only.
CustomUpdater.device = None

# ESPnet calls its libraries in ways that they have since deprecated.
IGNORED = ["DeprecationWarning", "FutureWarning"]


def pytest_configure(config: pytest.Config) -> None:
    for category in IGNORED:
        config.addinivalue_line("filterwarnings", f"ignore::{category}")
