"""What reaches the screen: a bar on a terminal, plain lines in a log, no stray control codes."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import struct
import termios
import unicodedata

import pytest
from end_to_end.archives import edited
from end_to_end.program import finish
from end_to_end.tones import write_manifest

CONTROLS = "\x1b[2J\x07\x7f\x9b\u202e\u2067\r\n"
REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def has_controls(text):
    return any(
        unicodedata.category(c) == "Cc" or unicodedata.bidirectional(c) in REORDERING
        for c in text.replace("\n", "")
    )


def on_a_terminal(stapes, command, columns=80, status=0):
    """What both streams show, which must be valid UTF-8."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = stapes.start(command, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # how Linux tells that the other end has closed
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    finish(process, status)
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("columns", [100, 30])
def test_the_bar_fits_the_terminal_and_leaves_no_trace(stapes, columns):
    shown = on_a_terminal(stapes, stapes.training_command(), columns)
    bars = re.findall(r"\r(training \[[#.]+\] \d/4.*?)\x1b\[K", shown)
    assert bars and all(len(bar) < columns for bar in bars)
    assert columns < 80 or all("loss" in bar and "real time" in bar for bar in bars)
    remains = "\n".join(line.rpartition("\r\x1b[K")[2] for line in shown.split("\n"))
    assert "\nstep 4, dev: loss" in remains and "\nFinished after step 4." in remains
    assert not has_controls(remains)


def test_a_log_or_a_dumb_terminal_gets_plain_lines(stapes):
    stapes.environment["TERM"] = "dumb"
    dumb = on_a_terminal(stapes, stapes.training_command(), 80)
    stapes.environment["TERM"] = "xterm"
    for text in (dumb, stapes.train(exp="logged").stderr):
        assert re.search(r"^training 1/4, .*loss \d.* s a step", text, re.M)
        assert not has_controls(text)


def without_bar(shown):
    return re.sub(r"\r([^\r\n]*?)\x1b\[K", r"\1", shown)


@pytest.mark.parametrize("terminal", [True, False], ids=["terminal", "pipe"])
def test_control_characters_in_rows_and_paths_do_not_reach_the_screen(
    stapes, tmp_path, english, terminal
):
    name = CONTROLS + os.fsdecode(b"\x9b\xff")
    audio = shutil.copy(english[0]["audio_filepath"], tmp_path / f"{name}.wav")
    rows = [english[0] | {"text": f"a{CONTROLS}b"}]
    val = write_manifest(tmp_path / f"dev{CONTROLS}.json", rows)
    gone = {"audio_filepath": f"gone{CONTROLS}.wav", "text": "a"}
    train = write_manifest(tmp_path / "train.json", [english[0], gone])
    run = f"run{CONTROLS}"
    model = edited(tmp_path / "model.nemo", "hybrid", {"window: hann": 'window: "\\e[2J\\u202e"'})
    command = stapes.command
    for line, status in [
        (stapes.training_command(train=train, val=val, exp=run, max_bad_share=1, max_steps=1), 0),
        (command("info", run), 0),
        (command("info", run, json=True), 0),
        (command("info", model), 1),
        (command("eval", model=run, data=train), 1),
        (command("eval", model=run, data=val, hyps="/dev/stdout"), 0),
        (command("transcribe", audio, model=run, format="json"), 0),
        (command("transcribe", f"gone{name}", model=run), 1),
        (command("tokenizer", data=train, type="char", out=f"pieces{name}"), 0),
        (command("check", train), 1),
        (command("train", f"--{name}"), 2),
        (command(name), 2),
    ]:
        if terminal:
            shown = without_bar(on_a_terminal(stapes, line, status=status))
        else:
            result = finish(stapes.start(line), status)
            shown = result.stdout + result.stderr
        assert "[2J" in shown and not has_controls(shown), line


@pytest.mark.heavy
def test_what_a_model_writes_is_made_safe_to_show_and_kept_in_json(stapes, tmp_path, english):
    text = "a\x1b\x7f\n\u202e\u200c"
    rows = write_manifest(tmp_path / "rows.json", [english[0] | {"text": text}])
    stapes.train(train=rows, val=None, max_steps=60, save_interval=99, lr=0.01, augment="off")
    audio = shutil.copy(english[0]["audio_filepath"], tmp_path / f"{CONTROLS}.wav")
    shown = without_bar(on_a_terminal(stapes, stapes.command("transcribe", audio, model="run")))
    assert shown.endswith("a\ufffd\ufffd \ufffd\u200c\n") and not has_controls(shown)
    piped = stapes.run("transcribe", audio, model="run").stdout
    assert piped == "a\ufffd\ufffd \u202e\u200c\n"
    line = stapes.run("transcribe", audio, model="run", format="json").stdout
    assert not has_controls(line) and "\u200c" in line
    assert json.loads(line).items() >= {"text": text, "audio_filepath": str(audio)}.items()
