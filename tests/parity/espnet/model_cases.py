"""The small models that are compared with ESPnet. Each cases_GROUP.py here has a list, CASES."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODULES = "espnet.nets.pytorch_backend"
TRANSFORMER = {"model_module": f"{MODULES}.e2e_asr_transformer:E2E"}
CONFORMER = {"model_module": f"{MODULES}.e2e_asr_conformer:E2E"}


@dataclass(frozen=True)
class Case:
    name: str
    arguments: dict[str, Any]  # as model.json has them; see model_peer.SMALL for the others
    batch: str = "unequal"  # or "equal" or "single", where ESPnet leaks padding
    stored: bool = False  # among the fixtures too
    peer: str = "model_peer:Peer"  # or a subclass, which may have batches of its own
    tolerance: float = 1e-3  # of a gradient; a figure's is a tenth of it

    def peer_class(self) -> Any:
        module, name = self.peer.split(":")
        return getattr(importlib.import_module(module), name)


def groups() -> dict[str, list[Case]]:
    paths = sorted(Path(__file__).parent.glob("cases_*.py"))
    return {p.stem.removeprefix("cases_"): importlib.import_module(p.stem).CASES for p in paths}
