"""Training straight from Common Voice's 48 kHz MP3 files, to see how long steps wait for them.

Beside whisper-tiny are the two models that take the most audio in a second. Each runs long enough
to use up what its loader had read ahead.
"""

from typing import Any

from work import PLAIN_TRAINING, Bench, Training, Work
from work_espnet import RECIPE
from work_nemo import model_of
from work_whisper import fetched

STEPS = 12


def reading(words: list[Any], batch_size: int, bench: Bench) -> Work:
    training = Training(words, batch_size, bench.options.warmup, STEPS)
    return Work(f"a step of {batch_size} clips", training.run)


def train_on_mp3(bench: Bench) -> list[Any]:
    return [*PLAIN_TRAINING, "--train", bench.corpus("commonvoice_zh") / "train.json"]


def whisper(bench: Bench) -> Work:
    words = [*train_on_mp3(bench), "--base", fetched("tiny", bench), "--language", "zh"]
    return reading([*words, "--augment", "on", "--pack", "off"], 4, bench)


def citrinet(bench: Bench) -> Work:
    words = [*train_on_mp3(bench), "--base", model_of("citrinet", bench), "--tokenizer", "char"]
    return reading(words, 10, bench)


def rnn(bench: Bench) -> Work:
    corpus = bench.corpus("commonvoice_zh")
    words = ["asr_train", "--config", RECIPE]
    words += ["--train-json", corpus / "train.json", "--valid-json", corpus / "dev.json"]
    return reading(words, 12, bench)


WORKS = {"mp3-whisper": whisper, "mp3-citrinet": citrinet, "mp3-rnn": rnn}
