"""Word times, subtitles and --out, with models that have learned the language of tones."""

import json
import random
import re
import shutil
import subprocess
from functools import cache
from itertools import pairwise

import pytest
from end_to_end.archives import EXPECTED, FIXTURES, architecture_of, fixture
from end_to_end.program import Stapes, complaint, digests, json_lines
from end_to_end.tones import (
    PAUSE,
    PITCH,
    WORD_SECONDS,
    write_manifest,
    write_noise,
    write_speech,
)

GUARD = "\u2060"
SENSEVOICE = """
model: SenseVoiceSmall
frontend: WavFrontend
frontend_conf: {n_mels: 12, lfr_m: 3, lfr_n: 3}
encoder: SenseVoiceEncoderSmall
encoder_conf: {output_size: 24, attention_heads: 2, linear_units: 32, num_blocks: 1, kernel_size: 3}
"""
ESPNET = {"etype": "blstmp", "elayers": 1, "eunits": 24, "eprojs": 24, "subsample": "1_4"}
ESPNET |= {"dlayers": 1, "dunits": 8, "atype": "dot", "adim": 8, "mtlalpha": 0.9}
ESPNET |= {"batch_size": 2, "epochs": 5, "ngpu": 0, "num_save_attention": 0, "num_save_ctc": 0}
HAN = dict(zip(PITCH, "一二三四五六", strict=True))
SEARCHES = {
    "nemo-ctc": {"decoder": "ctc"},
    "nemo-rnnt": {"decoder": "rnnt"},
    "sensevoice": {},
    "espnet-ctc": {"decoder": "ctc"},
    "espnet-ctc-beam": {"decoder": "ctc", "beam_size": 2},
    "espnet-joint": {"decoder": "joint", "beam_size": 6, "decode_ctc_weight": 0.99},
}


def babble(count, seed=0, pauses=2):
    """Words and pauses, with no word twice in a row."""
    draw = random.Random(seed)
    script = [draw.choice(list(PITCH))]
    while len(script) < count:
        latest = "".join(script).rstrip(PAUSE)[-1]
        script.append(draw.choice([*(word for word in PITCH if word != latest), *PAUSE * pauses]))
    return "".join(script)


@pytest.fixture(scope="module")
def say():
    """Writes a recording of a script, each of whose characters lasts as long as a word."""
    return lambda path, script: write_speech(path, " ".join(script))


def respelled(run, folder, spellings):
    """A copy of an ESPnet model that writes its tokens so."""
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns("checkpoints"))
    content = json.loads((folder / "model.json").read_text())
    content[2]["char_list"] = [spellings.get(token, token) for token in content[2]["char_list"]]
    (folder / "model.json").write_text(json.dumps(content))
    return folder / "model.loss.best"


@pytest.fixture(scope="module")
def learned(build, tmp_path_factory, say):
    """Gives a family's model, which has been told what each clip says but never when."""
    folder = tmp_path_factory.mktemp("learned")
    program = Stapes(build / "stapes", folder)
    scripts = [PAUSE * (i % 3) + babble(4 + i % 5, i) for i in range(100)]

    def rows(name, space):
        return write_manifest(
            folder / f"{name}.json",
            [
                {
                    "audio_filepath": str(say(folder / f"{i}.wav", script)),
                    "text": space.join(script.replace(PAUSE, "")),
                }
                for i, script in enumerate(scripts)
            ],
        )

    @cache
    def learn(family):
        if family == "espnet":
            data = rows(family, "")
            flags = ESPNET | {"train_json": data, "valid_json": data, "n_iter_processes": 0}
            program.run("asr_train", outdir=family, threads=1, **flags)
            return respelled(folder / family, folder / "chinese", HAN)
        base = folder / f"{family}.yaml"
        flags = {"tokenizer": "bpe:14", "train": rows(family, " "), "exp": family, "base": base}
        flags |= {
            "batch_size": 4,
            "lr": 0.01,
            "dropout": 0,
            "max_steps": 250,
            "save_interval": 1000,
        }
        if family == "nemo":
            changes = {"normalize: per_feature": "normalize: NA", "n_layers: 2": "n_layers: 1"}
            architecture_of(base, "hybrid", changes | {"kernel_size: 9": "kernel_size: 3"})
            flags |= {"att_context": "[1,1]", "max_steps": 900}
        else:
            base.write_text(SENSEVOICE)
        program.run("train", augment="off", workers=0, threads=1, **flags)
        return folder / family

    return learn


@pytest.fixture
def program(build, tmp_path):
    return Stapes(build / "stapes", tmp_path)


def hear(program, *files, **flags):
    return json_lines(program.run("transcribe", *files, format="json", threads=1, **flags).stdout)


def assert_words_spell_the_text_within_the_segments(result):
    words = result["words"]
    assert "".join(word["word"] for word in words) == "".join(result["text"].split())
    assert all(a["start"] <= b["start"] and a["end"] <= b["end"] for a, b in pairwise(words))
    for word in words:
        assert list(word) == ["word", "start", "end"] and word["start"] <= word["end"]
        for edge in ("start", "end"):
            assert any(part["start"] <= word[edge] <= part["end"] for part in result["segments"])


def is_where_it_sounds(word, script):
    """Its start and its end lie within its sound, give or take a frame of the coarsest model."""
    return any(
        i * WORD_SECONDS - 0.081 < word["start"] <= word["end"] < (i + 1) * WORD_SECONDS + 0.081
        for i, sound in enumerate(script)
        if word["word"] in (sound, HAN.get(sound))
    )


@pytest.mark.heavy
@pytest.mark.parametrize("search", SEARCHES)
def test_each_word_is_timed_where_it_sounds(program, tmp_path, learned, say, search):
    family = search.split("-")[0]
    scripts = ["ax_by", "____ax_by", "z__c", babble(400)]
    files = [say(tmp_path / f"{i}.wav", script) for i, script in enumerate(scripts)]
    results = hear(program, *files, model=learned(family), **SEARCHES[search])
    for script, result in zip(scripts, results, strict=True):
        assert_words_spell_the_text_within_the_segments(result)
        said, heard = len(script.replace(PAUSE, "")), len(result["words"])
        true = sum(is_where_it_sounds(word, script) for word in result["words"])
        if said < 5:
            assert true == heard == said
        else:  # in pieces, where a model of short clips drops or adds words
            assert true >= 0.95 * min(said, heard) and result["words"][-1]["end"] > 61


@pytest.mark.heavy
def test_a_model_trained_on_trimmed_clips_counts_the_silence(program, tmp_path, learned, say):
    clip = say(tmp_path / "late.wav", 9 * PAUSE + "ax")
    rows = write_manifest(tmp_path / "rows.json", [{"audio_filepath": str(clip), "text": "a x"}])
    flags = {"base": learned("nemo"), "train": rows, "exp": "run", "max_steps": 1, "lr": 0}
    program.run("train", trim_silence=True, threads=1, **flags)
    [result] = hear(program, clip, model="run", decoder="ctc")
    assert [is_where_it_sounds(word, 9 * PAUSE + "ax") for word in result["words"]] == [True] * 2


@pytest.mark.parametrize("kind", EXPECTED)
def test_every_kind_of_nemo_model_has_words(program, tmp_path, kind):
    scrap = write_noise(tmp_path / "scrap.wav", 1)
    result, nothing = hear(program, FIXTURES / "tones.flac", scrap, model=fixture(kind))
    assert [word["word"] for word in result["words"]] == result["text"].split() != []
    assert_words_spell_the_text_within_the_segments(result)
    assert nothing["words"] == []


def test_espnet_aligns_the_words_of_its_beam(program, tmp_path, say):
    clip = say(tmp_path / "clip.wav", "ax_by")
    rows = write_manifest(tmp_path / "rows.json", [{"audio_filepath": str(clip), "text": "axby"}])
    flags = ESPNET | {"epochs": 1, "train_json": rows, "valid_json": rows}
    program.run("asr_train", outdir="run", threads=1, **flags)
    [result] = hear(program, clip, model="run", decoder="ctc", beam_size=2, min_length_ratio=-2)
    assert result["words"]
    assert_words_spell_the_text_within_the_segments(result)


def cues_in(subtitles):
    """The start, end and lines of each."""
    clock = r"(\d+):(\d\d):(\d\d)[,.](\d{3})"
    return [
        (
            *(int(h) * 3600 + int(m) * 60 + float(f"{s}.{ms}") for h, m, s, ms in (c[:4], c[4:8])),
            c[8].split("\n"),
        )
        for c in re.findall(rf"^{clock} --> {clock}\n(.+?)\n\n", subtitles, re.M | re.S)
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("form", ["srt", "vtt"])
def test_a_search_without_frames_gives_its_segments(program, tmp_path, learned, say, form):
    clip = say(tmp_path / "clip.wav", "_ax_")
    flags = {"model": learned("espnet"), "decoder": "attention", "min_length_ratio": -2}
    [result] = hear(program, clip, **flags)
    assert "words" not in result
    [(start, end, lines)] = cues_in(program.run("transcribe", clip, format=form, **flags).stdout)
    assert (start, end, " ".join(lines)) == (0, 0.64, result["text"])


@pytest.mark.heavy
@pytest.mark.parametrize("family", ["nemo", "espnet"])
def test_cues_are_readable_and_shown_while_their_words_sound(
    program, tmp_path, learned, say, family
):
    script = "ab" + 8 * PAUSE + babble(400, pauses=0)
    talk = say(tmp_path / "talk.wav", script)
    flags = {"model": learned(family), "decoder": "ctc"}
    [result] = hear(program, talk, **flags)
    cues = cues_in(program.run("transcribe", talk, format="srt", threads=1, **flags).stdout)
    assert all(a[1] <= b[0] for a, b in pairwise(cues)) and cues[-1][1] <= len(script) * 0.16
    assert cues[0][2] in (["a b"], ["一二"]) and cues[0][1] - cues[0][0] == pytest.approx(1)
    words = iter(result["words"])
    for start, end, lines in cues:
        assert 1 - 1e-6 < end - start <= 7
        assert len(lines) <= 2 and all(len(line.encode("gbk")) <= 42 for line in lines)
        for character in "".join(lines).replace(" ", ""):
            word = next(words)
            assert word["word"] == character and start - 1e-6 < word["start"] < end
    assert next(words, None) is None


def as_ffmpeg_shows(path):
    """The text of each cue, once a renderer has taken what it sees as styles."""
    command = ["ffmpeg", "-v", "warning", "-nostdin", "-i", path, "-f", "ass", "-"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert result.stderr == ""
    events = [line.split(",", 9) for line in result.stdout.split("\n") if line[:9] == "Dialogue:"]
    texts = [re.sub(r"\{\\(?!\}).*?\}", "", event[9]).replace("\\N", " ") for event in events]
    return [re.sub(r"\\([{}])", r"\1", text).replace(GUARD, "") for text in texts]


AWKWARD = [
    ("<i>a</i> <b> R&D &amp; <unk> < x >", None),
    ("00:00:01,000 --> 00:00:02,000", None),
    ("42", None),
    ("{\\an8}{y:i} C:\\New\\here", None),
    ("one\n\n2\r\ttwo\x1b[2J", "one  2  two\ufffd[2J"),
    ("\u202bمی\u200cروم (2)؟\u202c", None),
]


@pytest.mark.heavy
@pytest.mark.parametrize("form", ["srt", "vtt"])
def test_text_stays_text_for_our_reader_and_for_ffmpeg(program, tmp_path, learned, say, form):
    spellings = {han: f"{text} " for han, (text, _) in zip(HAN.values(), AWKWARD, strict=True)}
    model = respelled(learned("espnet").parent, tmp_path / "model", spellings)
    talk = say(tmp_path / "talk.wav", (8 * PAUSE).join(PITCH))
    program.run("transcribe", talk, model=model, decoder="ctc", format=form, out=".")
    expected = [" ".join((shown or text).split()) for text, shown in AWKWARD]
    path = tmp_path / f"talk.{form}"
    rows = json_lines(program.run("check", path, list=True).stdout)
    assert [row["text"] for row in rows] == expected
    assert [row.get("offset", 0) for row in rows] == pytest.approx(
        [9 * WORD_SECONDS * i for i in range(6)], abs=WORD_SECONDS
    )
    if shutil.which("ffmpeg"):
        assert as_ffmpeg_shows(path) == expected


@pytest.mark.parametrize("form", ["txt", "json", "srt", "vtt"])
def test_out_holds_what_would_be_printed(program, tmp_path, say, form):
    (tmp_path / "in").mkdir()
    clips = {"v1.2 نو": "ab", "plain": "xyzabc"}
    files = [say(tmp_path / "in" / f"{name}.wav", script) for name, script in clips.items()]
    files.append(write_noise(tmp_path / "in/scrap.wav", 1))
    flags = {"model": fixture("hybrid"), "decoder": "ctc", "format": form, "threads": 1}
    result = program.run("transcribe", *files, out="new/folder", **flags)
    assert result.stdout == ""
    assert ("nothing was heard in" in result.stderr) == (form in ("srt", "vtt"))
    written = {path.name: path.read_text() for path in (tmp_path / "new/folder").iterdir()}
    assert written == {
        f"{file.stem}.{form}": program.run("transcribe", file, **flags).stdout for file in files
    }
    assert len(set(written.values())) == 3


def test_nothing_is_replaced_and_refusals_come_before_any_work(program, tmp_path, say):
    (tmp_path / "other").mkdir()
    for name in ("a.wav", "b.wav", "c.wav", "other/a.flac"):
        say(tmp_path / name, "a")
    (tmp_path / "b.txt").write_text("made by hand")
    (tmp_path / "c.txt").symlink_to("nowhere")
    before = digests(tmp_path)
    for files, flags, status, cause in [
        ("a.wav b.wav", {"out": "."}, 1, "b.txt exists already"),
        ("c.wav", {"out": "."}, 1, "c.txt exists already"),
        ("a.wav other/a.flac", {"out": "new"}, 2, "a.wav and other/a.flac would both be"),
        ("a.wav", {"out": "b.txt"}, 2, "--out takes a folder"),
        ("a.wav", {"out": "b.txt/below"}, 1, "b.txt"),
        ("a.wav missing.wav", {"out": "new"}, 1, "missing.wav"),
        ("a.wav b.wav", {"format": "srt"}, 2, "add --out DIR"),
        ("a.wav", {"format": "vtt", "stream": True}, 2, "takes no other --format"),
        ("-", {"out": "new", "stream": True}, 2, "takes no --out"),
    ]:
        flags |= {"model": fixture("streaming"), "status": status}
        assert cause in complaint(program.run("transcribe", *files.split(), **flags))
    assert digests(tmp_path) == before and not (tmp_path / "new").exists()


def test_a_file_that_cannot_be_written_ends_the_command(program, tmp_path, say):
    files = [say(tmp_path / name, "a") for name in ("a.wav", 255 * "b", "c.wav")]
    result = program.run("transcribe", *files, model=fixture("citrinet"), out="new", status=1)
    assert "cannot write new/bbb" in complaint(result)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["a.txt"]
