"""ESPnet's transducer, for a training pass and for its searches.

As a program, it writes tests/fixtures/espnet/transducer.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import torch
from espnet.asr.asr_utils import torch_save
from espnet.bin import asr_recog
from model_cases import MODULES, Case
from model_peer import SMALL, Peer
from recog_peer import DATA, NARROW, OLD, NBest, Search, as_flags, write_language_models

FOLDER = Path(__file__).parents[2] / "fixtures/espnet/transducer"
MODULE = f"{MODULES}.e2e_asr_transducer:E2E"
# In the order of ESPnet's report, each with the flag that weighs it there.
PARTS = {
    "rnnt": "transducer_weight",
    "ctc": "ctc_loss_weight",
    "aux_rnnt": "aux_transducer_loss_weight",
    "divergence": "symm_kl_div_loss_weight",
    "lm": "lm_loss_weight",
}


class TransducerPeer(Peer):
    small = {**SMALL, "model_module": MODULE, "dec_embed_dim": 7, "joint_dim": 14}

    def build(self, kind: Any, args: Any) -> Any:
        self.weights = {name: getattr(args, flag) for name, flag in PARTS.items()}
        return super().build(kind, args)

    def parts(self, report: tuple[Any, ...]) -> dict[str, Any]:
        weighted = zip(self.weights.items(), report[1:], strict=False)
        return {f"loss.{name}": value / weight for (name, weight), value in weighted if value}


TASKS = {
    **{"elayers": 2, "use_ctc_loss": True, "use_lm_loss": True, "use_aux_transducer_loss": True},
    **{"aux_transducer_loss_enc_output_layers": [0], "aux_transducer_loss_mlp_dim": 6},
}
MODELS: dict[str, dict[str, Any]] = {
    "lstm": {},
    "gru": {"etype": "bgru", "dtype": "gru", "dlayers": 2, "joint_activation_type": "swish"},
    "tasks": {**TASKS, "joint_activation_type": "relu", "subsample": "1_1_2"},
    "vgg": {"etype": "vggblstm", "dlayers": 2},
    "unnormalised": {"score_norm": False},
}
SEARCHES: list[Search] = [
    {"beam_size": 2, "nbest": 3},
    {"beam_size": 5, "nbest": 8},
    {"beam_size": 20, "nbest": 12},  # wider than the vocabulary
    {"beam_size": 3, "nbest": 4, "lm": OLD, "lm_weight": 0.3},
    {"beam_size": 4, "nbest": 4, "lm": NARROW, "lm_weight": 0.1},
]
GREEDY: Search = {"beam_size": 1}


def write_model(name: str) -> TransducerPeer:
    """Into the folder of that name. The rows go to the working directory."""
    folder = Path(name)
    folder.mkdir(exist_ok=True)
    peer = TransducerPeer(Case(name, MODELS[name]), folder)
    output = peer.model.transducer_tasks.joint_network.lin_out
    with torch.no_grad():  # so that the blank wins at some frames and loses at others
        output.weight *= 2
        output.bias[0] += 0.5 if name == "tasks" else 2
    torch_save(str(folder / "model.loss.best"), peer.model)
    for path in [folder / DATA, *folder.glob("*.npy")]:
        path.replace(path.name)
    rows = json.loads(Path(DATA).read_text())["utts"]
    spoken = {key: row | {"utt2spk": "one"} for key, row in rows.items()}  # as asr_recog.py needs
    Path(DATA).write_text(json.dumps({"utts": spoken}) + "\n")
    return peer


def recognise(weights: Path, data: Path, search: Search) -> dict[str, NBest]:
    """What asr_recog.py makes of each row."""
    options = {"rnnlm" if name == "lm" else name: value for name, value in search.items()}
    arguments = json.loads(weights.with_name("model.json").read_text())[2]
    result = Path("recognised.json")
    options |= {"model": weights, "recog_json": data, "result_label": result, "batchsize": 0}
    options |= {"backend": "pytorch", "verbose": 0, "score_norm": arguments.get("score_norm", True)}
    asr_recog.main(as_flags(options))
    rows = json.loads(result.read_text())["utts"]
    result.unlink()
    return {
        key: [(one["score"], list(map(int, one["rec_tokenid"].split()))) for one in row["output"]]
        for key, row in rows.items()
    }


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    os.chdir(FOLDER)
    write_language_models()
    lines = []
    for name in ("gru", "tasks"):
        write_model(name)
        for search in (GREEDY, SEARCHES[1], SEARCHES[3]):
            lists = {
                key: [[round(score, 4), "".join(map(str, tokens))] for score, tokens in found]
                for key, found in recognise(
                    Path(name, "model.loss.best"), Path(DATA), search
                ).items()
            }
            case = {"model": name, "search": search, "lists": lists}
            lines.append(json.dumps(case, separators=(",", ":")))
    Path("expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    for path in [*Path().glob("*.npy"), Path(DATA)]:  # as are the language models, in ../recog
        path.unlink()
    for path in Path().glob("lm-*"):
        shutil.rmtree(path)


if __name__ == "__main__":
    main()
