"""What `cmake --install` leaves: the layout, the man page and the shells' completion."""

import os
import pty
import re
import shutil
import subprocess

import pytest
from end_to_end.archives import FIXTURES
from end_to_end.program import TIMEOUT_SECONDS, Stapes, checkpoints, complaint

pytestmark = pytest.mark.heavy

# In these, `stapes` records its arguments, and Alt-* puts every candidate on the line.
RECORD = 'stapes() { echo "$@" >>../recorded; }\n'
SHELLS = {
    "bash": (
        ["bash", "--noprofile", "--rcfile", "../.bashrc", "-i"],
        "source $PREFIX_DIR/share/bash-completion/completions/stapes\n",
    ),
    "zsh": (
        ["zsh", "--no-globalrcs", "-i"],
        "fpath=($PREFIX_DIR/share/zsh/site-functions $fpath)\n"
        "autoload compinit; compinit -u -D\n"
        "_every() { _main_complete; compstate[insert]=all; }\n"
        "zle -C every complete-word _every; bindkey -e; bindkey '\\e*' every\n",
    ),
}


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """With a component named, CMake leaves alone the list of what the user has installed."""
    folder = tmp_path_factory.mktemp("prefix")
    install = ["cmake", "--install", build, "--component", "Unspecified", "--prefix", folder]
    subprocess.run(install, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def flags(prefix):
    """Of each command, by its --help."""
    program = Stapes(prefix / "bin/stapes", prefix)
    commands = re.findall(r"^  (\w+)  +[A-Z]", program.run("--help").stdout, re.M)
    assert {"train", "asr_train"} < set(commands)
    return {
        command: re.findall(r"^  (--\S+)", program.run(command, "--help").stdout, re.M)
        for command in commands
    }


def test_the_layout(prefix):
    assert os.listdir(prefix / "bin") == ["stapes"]
    assert os.listdir(prefix / "lib/stapes/bin") == ["asr_train.py"]
    assert (prefix / "include/stapes.h").exists() and list(prefix.glob("lib*/**/libstapes.so.1"))
    for name in ("README.md", "docs/install.md", "copyright"):
        assert (prefix / "share/doc/stapes" / name).stat().st_size > 0


def test_a_recipe_runs_on_two_ranks_through_the_link(prefix, tmp_path, training):
    script = Stapes(prefix / "lib/stapes/bin/asr_train.py", tmp_path)
    sets = {"train_json": training["train"], "valid_json": training["val"]}
    small = {"elayers": 1, "eunits": 8, "adim": 8, "aheads": 1, "batch_size": 4}
    recipe = prefix / "share/stapes/recipes/an4/espnet-ctc.yaml"
    done = script.run(config=recipe, outdir="exp", devices=2, max_steps=1, **sets, **small)
    assert "ranks: 2" in done.stderr and checkpoints(tmp_path / "exp") == [1]


def test_a_recipe_finds_the_model_beside_it(prefix, tmp_path):
    recipe = prefix / "share/stapes/recipes/small-nano/overfit.yaml"
    program = Stapes(prefix / "bin/stapes", tmp_path)
    program.train(config=recipe, train=FIXTURES / "clips.json", exp="run", max_steps=1, threads=1)
    assert checkpoints(tmp_path / "run") == [1]


def test_ranks_take_the_mpi_that_is_installed(prefix, tmp_path, training):
    program = Stapes(prefix / "bin/stapes", tmp_path, training)
    program.environment["PATH"] = str(tmp_path)
    assert complaint(program.train(devices=2, status=1)).endswith("install mpich\n")
    if not (prefix / "lib/stapes/stapes-openmpi.so").exists():
        pytest.skip("it needs Open MPI's plug-in")
    (tmp_path / "mpiexec.openmpi").write_text('#!/bin/sh\necho "started for $STAPES_MPI"\n')
    (tmp_path / "mpiexec.openmpi").chmod(0o755)
    assert program.train(devices=2, status=1).stdout == "started for openmpi\n"


def test_the_man_page_has_all_of_the_help(prefix, flags):
    man = ["man", "--warnings=w", "--local-file", prefix / "share/man/man1/stapes.1"]
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "80"}
    page = subprocess.run(man, env=environment, capture_output=True, encoding="utf-8", check=True)
    assert page.stderr == ""
    sections = dict(re.findall(r"^STAPES (\w+)\n(.*?)(?=^\S)", page.stdout, re.M | re.S))
    assert list(sections) == [command.upper() for command in flags]
    for command in flags:
        said = Stapes(prefix / "bin/stapes", prefix).run(command, "--help").stdout
        usage, rest = re.sub(r"^(\S.*):$", r"\1", said, flags=re.M).split("\n", 1)
        assert sections[command.upper()].split() == rest.split()
        assert usage.removeprefix("Usage: ") in " ".join(page.stdout.split())


def complete_in_fish(prefix, folder, lines):
    script = "source $argv[1]; for line in $argv[2..]; complete -C $line; echo END; end"
    completion = prefix / "share/fish/vendor_completions.d/stapes.fish"
    done = subprocess.run(
        ["fish", "--no-config", "-c", script, completion, *(f"stapes {line}" for line in lines)],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder.parent), "LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    return [re.findall(r"^\S+", part, re.M) for part in done.stdout.split("END\n")[:-1]]


def complete_by_typing(shell, prefix, folder, lines):
    command, setup = SHELLS[shell]
    (folder.parent / f".{shell}rc").write_text(setup + RECORD)
    environment = {"PATH": os.environ["PATH"], "HOME": folder.parent, "PREFIX_DIR": prefix}
    keyboard, terminal = pty.openpty()
    with open(keyboard, "r+b", buffering=0) as keys:
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
        timed = ["timeout", "--signal=KILL", str(TIMEOUT_SECONDS), "setsid", "--ctty", "--wait"]
        with subprocess.Popen(timed + command, cwd=folder, env=environment, **streams):
            os.close(terminal)
            keys.write("".join(f"stapes {line}\x1b*\n" for line in lines).encode() + b"exit\n")
            with pytest.raises(OSError):  # which is how a terminal ends
                while keys.read(1 << 16):
                    pass
    recorded = (folder.parent / "recorded").read_text().splitlines()
    return [said.split()[line.count(" ") :] for line, said in zip(lines, recorded, strict=True)]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(prefix, flags, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"it needs {shell}")
    folder = tmp_path / "work"
    (folder / "clips").mkdir(parents=True)
    (folder / "clips.csv").touch()
    expected = {f"{command} --": {*names, "--help"} for command, names in flags.items()} | {
        "": set(flags),
        "--v": {"--version"},
        "help tr": {"train", "transcribe"},
        "export --to ": {"hf", "ggml", "nemo", "espnet", "funasr"},
        "transcribe --format=s": {"srt"},
        "train --pack o": {"on", "off"},
        "train --val-interval ": {"epoch"},
        "train --lr ": set(),
        "train --train cl": {"clips", "clips.csv"},
        "train --config=clips.": {"clips.csv"},
        "train --exp cl": {"clips"},
        "check --json cl": {"clips", "clips.csv"},
        "asr_train --dtype ": {"lstm", "gru"},
        "asr_train --grad-noise t": {"true"},
        "asr_train --dict clips.": {"clips.csv"},
    }
    lines = list(expected)
    if shell == "fish":
        found = complete_in_fish(prefix, folder, lines)
    else:
        found = complete_by_typing(shell, prefix, folder, lines)
    for line, words in zip(lines, found, strict=True):
        assert {word.rstrip("/=").split("=")[-1] for word in words} == expected[line], line
