"""Writes tests/fixtures/funasr/sensevoice: a tiny model, rows, and what FunASR makes of them."""

import json
import tempfile
from pathlib import Path
from typing import Any

import soundfile
import torch
from clips import RATE, SENTENCES, read_rows, samples_of, write_rows
from funasr_peer import SENSEVOICE_TAGS, load, training_pass, write_folder, write_sensevoice
from safetensors.torch import save_file
from sensevoice_peer import TAGS, dataset_batch, fresh, heard_as_the_row_says, pass_withholding
from sentencepiece import sentencepiece_model_pb2
from yaml import safe_load

FIXTURES = Path(__file__).parents[2] / "fixtures"
FOLDER = FIXTURES / "funasr/sensevoice"
WITHHELD = [False, True, False]


def write_model() -> dict[int, int]:
    """Leaves out the pieces that only pad the vocabulary. Returns the tags' new numbers."""
    sizes = {"output_size": 12, "attention_heads": 2, "linear_units": 16}
    write_sensevoice(
        FOLDER,
        SENTENCES,
        encoder_conf=sizes | {"num_blocks": 2, "tp_blocks": 1, "kernel_size": 5},
        frontend_conf={"n_mels": 8, "lfr_m": 3, "lfr_n": 3},
        model_conf={"lsm_weight": 0.1},
    )
    path = FOLDER / "pieces.bpe.model"
    model = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())
    for number in reversed(range(len(model.pieces))):
        if model.pieces[number].piece == f"w{number}":
            del model.pieces[number]
    path.write_bytes(model.SerializeToString())
    files = json.loads((FOLDER / "configuration.json").read_text())["file_path_metas"]
    write_folder(FOLDER, safe_load((FOLDER / "config.yaml").read_text()), files)
    pieces = [piece.piece for piece in model.pieces]
    return {old: pieces.index(f"<|{name}|>") for old, name in SENSEVOICE_TAGS.items()}


def teach(peer: Any, batch: dict[str, Any], steps: int) -> None:
    """Trains the model a little, so that it answers with tags and some text."""
    torch.manual_seed(0)
    optimiser = torch.optim.Adam(peer.model.parameters(), 0.01)
    for _ in range(steps):
        training_pass(peer.model, fresh(batch))
        optimiser.step()


def main(scratch: Path) -> None:
    numbers = write_model()
    peer = load(FOLDER)
    for table in ("lid_int_dict", "textnorm_int_dict"):
        old = getattr(peer.model, table)
        setattr(peer.model, table, {numbers[token]: query for token, query in old.items()})

    ours, theirs = [], []
    clips = read_rows(FIXTURES / "nemo/clips.json")
    for i, (clip, tags) in enumerate(zip(clips, (TAGS[1], TAGS[2], TAGS[3]), strict=True)):
        soundfile.write(scratch / f"{i}.wav", samples_of(clip), RATE)
        theirs.append({"source": str(scratch / f"{i}.wav"), "target": clip["text"]} | tags)
        place = {"source": "../../nemo/tones.flac", "offset": clip["offset"]}
        ours.append(theirs[-1] | place | {"duration": clip["duration"]})
    write_rows(FOLDER / "rows.jsonl", ours)

    batch = dataset_batch(peer, theirs, scratch)
    teach(peer, batch, steps=120)
    torch.save(peer.model.state_dict(), FOLDER / "model.pt")
    save_file(pass_withholding(peer, batch, WITHHELD), FOLDER / "pass.safetensors")
    lines = [
        heard_as_the_row_says(peer, row) | {"withheld": withheld}
        for row, withheld in zip(theirs, WITHHELD, strict=True)
    ]
    assert all("event" in line for line in lines), "it has not yet learned to answer"
    (FOLDER / "expected.json").write_text(json.dumps({"rows": lines}, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
