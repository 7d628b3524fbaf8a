"""Prints the table of ESPnet's batches in tests/data/test_batchset.c."""

from typing import Any

from espnet.utils.training.batchfy import make_batchset

FRAMES = [50, 20, 90, 50, 10, 70, 20, 50, 30, 90, 10, 40]
TOKENS = [3, 2, 8, 6, 1, 4, 2, 3, 7, 5, 1, 4]
FIELDS = {
    "batch_size": "size",
    "batch_bins": "bins",
    "batch_frames_in": "frames_in",
    "batch_frames_out": "frames_out",
    "batch_frames_inout": "frames_in_out",
    "min_batch_size": "min_size",
    "num_batches": "most_batches",
}
CASES: list[dict[str, Any]] = [
    {"batch_size": 5},
    {"batch_size": 5, "max_length_in": 50},
    {"batch_size": 6, "max_length_out": 3, "shortest_first": True},
    {"batch_size": 4, "max_length_in": 20, "min_batch_size": 3},
    {"batch_size": 4, "num_batches": 2},
    {"batch_bins": 700},
    {"batch_bins": 700, "shortest_first": True},
    {"batch_bins": 900, "min_batch_size": 3},
    {"batch_bins": 1800, "min_batch_size": 5},
    {"batch_frames_in": 180},
    {"batch_frames_out": 14, "shortest_first": True},
    {"batch_frames_inout": 200, "min_batch_size": 2, "shortest_first": True},
]


def main() -> None:
    corpus = {
        chr(ord("a") + i): {"input": [{"shape": [frames, 3]}], "output": [{"shape": [tokens, 10]}]}
        for i, (frames, tokens) in enumerate(zip(FRAMES, TOKENS, strict=True))
    }
    for options in CASES:
        batches = ["".join(name for name, _ in batch) for batch in make_batchset(corpus, **options)]
        rules = ", ".join(f".{FIELDS.get(key, key)} = {value}" for key, value in options.items())
        rules = rules.replace("True", "true")
        print(f'    {{{{{rules}}}, "{" ".join(batches)}"}},')


if __name__ == "__main__":
    main()
