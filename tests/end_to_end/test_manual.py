"""The manual tells the truth: its first commands run as written, and all that it names exists."""

import json
import random
import re
import shutil
import string
import subprocess
from functools import cache
from pathlib import Path

import pytest
from end_to_end.archives import fixture, members
from end_to_end.manual import PAGES, ROOT, anchors, blocks, commands, links, prose, spans
from end_to_end.program import Stapes, column, digests, finish, record
from end_to_end.stock import read_ggml, write_stock_model
from end_to_end.tones import write_csv, write_noise

README = ROOT / "README.md"
GETTING_STARTED = ROOT / "docs/getting-started.md"
CUE = re.compile(r"1\n\d\d:\d\d:\d\d,\d{3} --> \d\d:\d\d:\d\d,\d{3}\n\S")

CALL = re.compile(r"(?<![\w.-])(?<!--target )stapes ([a-z_]+)([^|;&]*)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def is_run_here(command):
    return command.startswith(("stapes ", "cd "))


@pytest.fixture(scope="module")
def hub_cache(build, tmp_path_factory):
    """Holds, as whisper-tiny, a far narrower Whisper with the same window and control tokens."""
    folder = tmp_path_factory.mktemp("manual")
    architecture = write_stock_model(folder / "stock", width=8, layers=1) / "config.json"
    write_corpus(folder, train=1)
    flags = {"train": "train.csv", "exp": "run", "language": "en", "max_steps": 1, "threads": 1}
    Stapes(build / "stapes", folder).train(base=architecture, **flags)

    repository, commit = folder / "hub/models--openai--whisper-tiny", "0" * 40
    shutil.copytree(folder / "run/last", repository / "snapshots" / commit)
    (repository / "snapshots" / commit / "stapes.json").unlink()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    return folder / "hub"


def write_corpus(folder, **sizes):
    """Each row has new words, so that a few rows fill a vocabulary of 1,024 pieces."""
    draw = random.Random(0)
    (folder / "audio").mkdir(parents=True)
    samples = 32000
    for split, size in sizes.items():
        rows = []
        for i in range(size):
            samples += 1  # which makes it another noise
            clip = write_noise(folder / f"audio/{split}{i}.wav", samples)
            words = ["".join(draw.choices(string.ascii_lowercase, k=8)) for _ in range(7)]
            rows.append({"audio_filepath": clip.relative_to(folder), "text": " ".join(words)})
        write_csv(folder / f"{split}.csv", rows)


@pytest.fixture
def shell(build, tmp_path, hub_cache):
    """A user at home, with the program on the path and no network."""
    user = Stapes(build / "stapes", tmp_path / "home")
    user.environment |= {
        "HOME": str(user.folder),
        "HF_HUB_CACHE": str(hub_cache),
        "OMP_NUM_THREADS": "1",
        "PATH": f"{build}:{user.environment['PATH']}",
    }
    user.folder.mkdir()
    return user


def type_in(shell, command):
    result = finish(shell.start(["bash", "-ec", f"{command}\npwd >~/.folder"]), 0)
    shell.folder = Path(Path(shell.environment["HOME"], ".folder").read_text().rstrip("\n"))
    return result


def follow(shell, page):
    """Runs the page's commands in order, and returns each one's result. Output that the page
    shows must be that of the command before it, and the run folder's files that it names must
    be made."""
    results = {}
    for block in blocks(page):
        if block.language == "sh":
            results |= {
                line: type_in(shell, line) for line in block.commands() if is_run_here(line)
            }
        elif block.language == "text":
            assert block.text in list(results.values())[-1].stdout
    for path in spans(page):
        assert not path.startswith("run/") or (shell.folder / path).exists(), path
    return results


def only(results, words):
    """The one command that has these words."""
    (command,) = [command for command in results if words in command]
    return command


def assert_fine_tuned(folder):
    run = folder / "run"
    losses, scores = column(run, "loss", "val"), column(run, "wer", "val")
    assert losses[-1] < losses[0]
    assert record(run / "best")["step"] == column(run, "step", "val")[scores.index(min(scores))]
    assert read_ggml(folder / "ggml-model.bin").sizes[:3] == (51865, 1500, 8)


@pytest.mark.heavy
def test_the_readme_runs_as_written(shell):
    home = shell.folder
    write_corpus(home, train=17, dev=1, test=2)
    encode = ["ffmpeg", "-loglevel", "error", "-i", "audio/test0.wav", "interview.mp3"]
    subprocess.run(encode, cwd=home, check=True, stdin=subprocess.DEVNULL)
    shutil.copy(fixture("citrinet"), home / "english.nemo")
    (home / "conf").mkdir()
    sizes = {"elayers": 1, "eunits": 8, "eprojs": 8, "adim": 8, "dunits": 8}
    (home / "conf/train.yaml").write_text(json.dumps(sizes | {"batch-size": 20, "epochs": 2}))

    results = follow(shell, README)

    assert_fine_tuned(home)
    assert "2 utterances" in results[only(results, "stapes eval")].stdout
    assert CUE.match(results[only(results, "--format srt")].stdout)
    vocabulary = [v for k, v in members(home / "new-language/best").items() if k.endswith(".vocab")]
    assert [pieces.count(b"\n") for pieces in vocabulary] == [1024]
    assert shell.json("info", "exp/model.acc.best")["family"] == "espnet"


@pytest.mark.heavy
def test_getting_started_runs_as_written(shell):
    french = shell.folder / "french"
    write_corpus(french, train=3, dev=1, test=2)
    for name in ("demo-thanks", "demo-congrats"):
        write_noise(french / f"audio/{name}.wav", 16000)

    results = follow(shell, GETTING_STARTED)

    assert_fine_tuned(french)
    scores = results[only(results, "--baseline")].stdout
    assert re.search(r"WER \d.*CER \d.*baseline WER \d.*95% interval", scores, re.S)
    assert "<audio" in (french / "test.html").read_text(encoding="utf-8")
    assert results[only(results, "demo-thanks")].stdout.count("\n") == 1
    assert CUE.match((french / "congrats.srt").read_text(encoding="utf-8"))
    assert json.loads((french / "tuned/generation_config.json").read_text())["language"] == "<|fr|>"
    assert "--language fr" in results[only(results, "--to ggml")].stderr

    trained = digests(french / "run/last")
    type_in(shell, only(results, "stapes train"))
    assert digests(french / "run/last") == trained


@pytest.mark.parametrize("page", [README, GETTING_STARTED], ids=lambda page: page.name)
def test_every_other_command_is_run_by_the_check_of_a_fresh_system(page):
    assert {block.language for block in blocks(page)} <= {"sh", "text", "csv"}
    assert not re.search(r"^ {4}\S", prose(page), re.M), "an indented block would go unseen"
    script = re.sub(r"(?m)^\s*#.*", "", (ROOT / "scripts/check-fresh").read_text())
    others = [command for command in commands(page) if not is_run_here(command)]
    assert others
    for command in others + [span for span in spans(page) if span.startswith("scripts/")]:
        words = re.escape(command.removeprefix("sudo "))  # the check runs as root
        assert re.search(rf"(?<![\w/-]){words}(?![\w/-])", script), command


@each_page
def test_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(README)}
    assert set(PAGES) - linked == {README}


@each_page
def test_the_repositorys_paths_exist(page):
    """Sources are also named from src/ on. A path with capitals for a name is a pattern."""
    tops = "|".join(["bench", "cmake", "docs", "examples", "recipes", "scripts", "src", "tests"])
    folders = "|".join(path.name for path in (ROOT / "src").iterdir() if path.is_dir())
    named = re.compile(rf"({tops})/[\w./*-]*|(?P<source>({folders})/[\w/*-]+\.(c|h|cc|cu|cuh))")
    for word in " ".join(spans(page) + commands(page)).split():
        found = named.fullmatch(word)
        if found and not re.search(r"(?<![A-Za-z])[A-Z]{3,}(?![A-Za-z])", word):
            start = ROOT / "src" if found["source"] else ROOT
            assert any(start.glob(word.rstrip("/"))), word


@cache
def flags_of(program, command):
    usage = subprocess.run([program, command, "--help"], capture_output=True, text=True)
    assert usage.returncode == 0, usage.stderr
    return {"--help", *re.findall(r"^  (--[\w-]+)", usage.stdout, re.M)}


@each_page
def test_the_examples_flags_exist(build, page):
    for example in commands(page) + spans(page):
        for command, rest in CALL.findall(example):
            used = set(re.findall(r"(?<!\S)--[\w-]+", rest))
            assert used <= flags_of(build / "stapes", command), example
