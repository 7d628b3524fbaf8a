"""Transcribing with NeMo's models, whole and as a stream."""

import fcntl
import json
import os
import select
import termios
import wave
from itertools import cycle

import pytest
from end_to_end.archives import EXPECTED, FIXTURES, config_of, edited, fixture
from end_to_end.program import TIMEOUT_SECONDS, column, complaint, finish, wait_until
from end_to_end.tones import write_noise, write_speech

CLIPS = FIXTURES / "clips.json"
TONES = FIXTURES / "tones.flac"
STREAMING = fixture("streaming")
HEADS = [(kind, head) for kind in EXPECTED for head in ("rnnt", "ctc") if head in EXPECTED[kind]]


@pytest.mark.parametrize(("kind", "head"), HEADS)
def test_each_head_gives_nemos_transcripts(nemo, kind, head):
    theirs = [text.strip() for text in EXPECTED[kind][head]]
    for size in (1, 3):
        assert (
            nemo.hypotheses(model=fixture(kind), data=CLIPS, decoder=head, batch_size=size)
            == theirs
        )


@pytest.mark.heavy
@pytest.mark.parametrize("head", ["rnnt", "ctc"])
@pytest.mark.parametrize("right", [13, 6, 1, 0])
def test_a_streamed_file_gives_nemos_masked_transcript(nemo, right, head):
    [theirs] = EXPECTED["streaming"][f"context.{right}.{head}"]
    flags = {"model": STREAMING, "att_context": f"[70,{right}]", "decoder": head, "threads": 1}
    for stream in (True, None):
        result = nemo.run("transcribe", TONES, TONES, stream=stream, **flags)
        assert (result.stdout, result.stderr) == (2 * f"{theirs}\n", "")


class Pipe:
    """The program, transcribing its standard input."""

    def __init__(self, nemo):
        self.reader, self.writer = os.pipe()
        command = nemo.command("transcribe", "-", model=STREAMING, stream=True, threads=1)
        self.process = nemo.start(command, stdin=self.reader)

    def drained(self):
        return not any(fcntl.ioctl(self.reader, termios.FIONREAD, bytes(4)))

    def send(self, content, sizes):
        """Each piece is a read of its own."""
        for size in cycle(sizes):
            if not content:
                return
            content = content[os.write(self.writer, content[:size]) :]
            wait_until(self.process, self.drained)

    def close(self, status=0):
        os.close(self.writer)
        os.close(self.reader)
        return finish(self.process, status)


@pytest.fixture
def speech(nemo, tmp_path):
    """Raw PCM, and its transcript."""
    path = write_speech(tmp_path / "speech.wav", "a x b z c y " * 4)
    text = nemo.run("transcribe", path, model=STREAMING, threads=1).stdout
    assert len(text) > 10
    with wave.open(str(path)) as file:
        return file.readframes(file.getnframes()), text


def test_text_comes_while_the_pipe_is_open_whatever_the_reads(nemo, speech):
    pcm, text = speech
    pipe = Pipe(nemo)
    pipe.send(pcm[:80001], [1, 2, 4093, 3, 999])
    assert select.select([pipe.process.stdout], [], [], TIMEOUT_SECONDS)[0]
    early = os.read(pipe.process.stdout.fileno(), len(text.encode())).decode()
    assert early.strip() and not early.endswith("\n")
    pipe.send(pcm[80001:], [8193])
    result = pipe.close()
    assert (early + result.stdout, result.stderr) == (text, "")


def test_a_pipe_that_is_empty_or_ends_within_a_sample(nemo, speech):
    assert Pipe(nemo).close().stdout == "\n"
    pipe = Pipe(nemo)
    pipe.send(speech[0] + b"\1", [8192])
    result = pipe.close()
    assert result.stdout == speech[1] and "in the middle of a sample" in result.stderr


@pytest.mark.parametrize("sizes", [[4096], [1], [3, 4096]])
def test_an_audio_file_on_the_pipe_is_refused(nemo, tmp_path, sizes):
    pipe = Pipe(nemo)
    pipe.send(write_noise(tmp_path / "noise.wav", 100).read_bytes(), sizes)
    assert "standard input holds an audio file" in complaint(pipe.close(status=1))


@pytest.mark.parametrize(
    ("kind", "changes", "reason"),
    [
        ("citrinet", {}, "its encoder is no Conformer"),
        ("hybrid", {}, "preprocessor.normalize"),
        ("hybrid", {"normalize: per_feature": "normalize: NA"}, "conv_context_size is not causal"),
        ("streaming", {"type: layer_norm": "type: group_norm2"}, "encoder.conv_norm_type"),
        ("streaming", {"chunked_limited": "regular"}, "its attention looks past"),
    ],
)
def test_a_model_that_cannot_stream_says_why(nemo, tmp_path, kind, changes, reason):
    model = edited(tmp_path / "model.nemo", kind, changes)
    assert reason in complaint(nemo.run("transcribe", TONES, model=model, stream=True, status=1))
    assert not nemo.json("info", model)["streams"]


def test_streams_are_asked_for_and_print_plain_text(nemo):
    assert nemo.json("info", STREAMING)["streams"]
    assert "only --stream" in nemo.run("transcribe", "-", model=STREAMING, status=2).stderr
    result = nemo.run("transcribe", TONES, model=STREAMING, stream=True, format="json", status=2)
    assert "--format" in complaint(result)
    whisper = FIXTURES.parent / "whisper/model"
    result = nemo.run("transcribe", TONES, model=whisper, stream=True, status=2)
    assert "a whisper model cannot" in complaint(result)


@pytest.mark.parametrize("kind", EXPECTED)
def test_clips_of_next_to_no_frames_are_transcribed(nemo, tmp_path, kind):
    counts = [1, 159, 160, 320, 480, 1280, 2560, 3840]
    files = [write_noise(tmp_path / f"{count}.wav", count) for count in counts]
    flags = {"model": fixture(kind), "format": "json", "threads": 1}
    lines = nemo.run("transcribe", *files, **flags).stdout
    assert lines == nemo.run("transcribe", *files, batch_size=1, **flags).stdout
    texts = [json.loads(line)["text"] for line in lines.splitlines()]
    assert len(texts) == len(counts) and texts[:2] == ["", ""]
    if kind == "streaming":
        streamed = nemo.run("transcribe", *files, model=STREAMING, stream=True, threads=1)
        assert streamed.stdout.splitlines() == texts


def test_an_old_model_offers_the_old_front_end_and_a_trained_one_remembers(nemo, tmp_path, run):
    old = edited(tmp_path / "old.nemo", "citrinet", {"nemo_version: 3.0.0": "nemo_version: 2.4.1"})
    assert "--frontend legacy" in nemo.run("transcribe", TONES, model=old).stderr
    assert nemo.run("transcribe", TONES, model=old, frontend="current").stderr == ""
    assert nemo.run("transcribe", TONES, model=fixture("citrinet")).stderr == ""

    nemo.train(base=old, frontend="legacy", val=CLIPS, lr=0)
    assert nemo.json("info", run / "last")["frontend"] == "legacy"
    assert "2.4.1" in config_of(run / "last")
    assert nemo.run("transcribe", TONES, model=run / "last").stderr == ""
    for name, frontend in [("remembered", None), ("overruled", "current")]:
        nemo.train(base=run / "last", frontend=frontend, val=CLIPS, exp=name, max_steps=1)
    remembered, overruled = (
        column(tmp_path / n, "loss", "val") for n in ("remembered", "overruled")
    )
    assert remembered[0] == column(run, "loss", "val")[-1] != overruled[0]
