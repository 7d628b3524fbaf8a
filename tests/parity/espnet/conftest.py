"""What all the comparisons with ESPnet share."""

import pytest

# ESPnet calls its libraries in ways that they have since deprecated.
IGNORED = ["DeprecationWarning", "FutureWarning"]


def pytest_configure(config: pytest.Config) -> None:
    for category in IGNORED:
        config.addinivalue_line("filterwarnings", f"ignore::{category}")
