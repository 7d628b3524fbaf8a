"""The installed library, used as a stranger's program uses it."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from end_to_end.archives import FIXTURES, fixture
from end_to_end.program import digests, finish

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """Moved after the install, which nothing in it may mind."""
    folder = tmp_path_factory.mktemp("library")
    output("cmake", "--install", build, "--component", "Unspecified", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    [path] = prefix.rglob("libstapes.so")
    return path


@pytest.fixture(scope="module")
def flags(library):
    sanitised = "libasan" in output("readelf", "--dynamic", library)
    return ["-Wall", "-Wextra", "-Werror"] + ["-fsanitize=address,undefined"] * sanitised


@pytest.fixture(scope="module")
def examples(prefix, flags):
    """Built through the CMake package."""
    folder = prefix.parent / "examples"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(flags)}"]
    output("cmake", "-G", "Ninja", "-S", EXAMPLES, "-B", folder, *settings)
    output("cmake", "--build", folder)
    return folder


def call(stapes, *words, status=0):
    return finish(stapes.start([str(word) for word in words]), status)


def test_it_exports_the_headers_functions_and_nothing_else(prefix, library):
    declared = re.findall(r"\b(stapes_\w+)\(", (prefix / "include/stapes.h").read_text())
    symbols = output("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    assert sorted(symbols.split()) == sorted(declared)
    assert "Library soname: [libstapes.so.1]" in output("readelf", "--dynamic", library)


def test_it_links_nothing_that_prints_or_exits(library):
    symbols = output("nm", "--dynamic", "--undefined-only", "--format=just-symbols", library)
    used = {symbol.split("@")[0] for symbol in symbols.split()}
    if b".gcda" in library.read_bytes():
        pytest.skip("gcov's own code prints")
    assert "snprintf" in used or "__snprintf_chk" in used
    forbidden = {"stdout", "stderr", "printf", "puts", "perror", "exit", "setlocale", "signal"}
    assert not used & forbidden


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-std=c++11", "-x", "c++"]])
def test_pkg_config_builds_an_example(nemo, library, flags, compiler, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    found = output("pkg-config", "--cflags", "--libs", "stapes", env=environment).split()
    program = tmp_path / "transcribe"
    output(*compiler, "-pedantic", *flags, EXAMPLES / "transcribe.c", *found, "-o", program)
    nemo.environment["LD_LIBRARY_PATH"] = str(library.parent)
    tones, model = FIXTURES / "tones.flac", fixture("citrinet")
    expected = json.loads(nemo.run("transcribe", tones, model=model, format="json").stdout)
    lines = ["{start:7.2f} {end:7.2f}  {text}\n".format(**item) for item in expected["segments"]]
    result = call(nemo, program, model, tones)
    assert lines and (result.stdout, result.stderr) == ("".join(lines), "")


def test_an_error_reaches_the_caller_and_nothing_is_printed(nemo, examples, tmp_path):
    (tmp_path / "broken.mp3").write_bytes(b"\xff\xfb\x90\x00" + bytes(range(256)) * 8)
    result = call(nemo, examples / "transcribe", fixture("citrinet"), "broken.mp3", status=1)
    assert result.stdout == ""
    assert result.stderr.startswith("broken.mp3: ") and result.stderr.count("\n") == 1


def fine_tune(stapes, examples, goal, **options):
    words = []
    for name, value in (stapes.training | options).items():
        words += [name.replace("_", "-"), value]
    return call(stapes, examples / "fine_tune", goal, *words)


def test_it_trains_as_the_command_does_in_a_locale_with_a_decimal_comma(stapes, examples, tmp_path):
    stapes.train(exp="command")
    (tmp_path / "locales").mkdir()
    output("localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "locales/de_DE")
    stapes.environment |= {"LOCPATH": str(tmp_path / "locales"), "LC_ALL": "de_DE"}
    (tmp_path / "leaks").write_text("leak:argz_add_sep\n")  # glibc's newlocale leaks LOCPATH
    stapes.environment["LSAN_OPTIONS"] = f"suppressions={tmp_path / 'leaks'}"
    *scores, summary = fine_tune(stapes, examples, -1).stdout.splitlines()
    assert re.fullmatch(r"step 4 of 4: WER \d+,\d%", scores[-1])
    assert json.loads(summary) == {
        "ending": "finished",
        "step": 4,
        "folder": "run",
        "model": "run/best",
    }
    for name in ("last", "checkpoints/step-4"):
        assert digests(tmp_path / "run" / name) == digests(tmp_path / "command" / name)
    assert "lr: 0.003" in (tmp_path / "run/config.yaml").read_text()


def test_the_command_resumes_a_run_that_the_callback_stopped(stapes, examples, run):
    result = fine_tune(stapes, examples, 1000)
    assert json.loads(result.stdout.splitlines()[-1])["ending"] == "stopped"
    assert "Finished after step 4." in stapes.train().stdout
    assert (run / "best/model.safetensors").exists()


def test_the_installed_library_finds_its_cuda_plug_in(nemo, examples, prefix, tmp_path):
    """An empty driver lets it get as far as loading the plug-in."""
    output("cc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / "libcuda.so.1")
    plugin = prefix / "lib/stapes/stapes-cuda.so"
    plugin.parent.mkdir(exist_ok=True)
    plugin.write_text("not a library")
    nemo.environment["LD_LIBRARY_PATH"] = str(tmp_path)
    words = ["base", fixture("hybrid"), "train", "t", "exp", "run", "device", "cuda"]
    complaint = call(nemo, examples / "fine_tune", 0, *words, status=1).stderr
    assert Path(re.search(r"plug-in: (\S+):", complaint)[1]).samefile(plugin)
