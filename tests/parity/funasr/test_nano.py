"""Fun-ASR-Nano against FunASR, on small random models."""

import pytest
import torch
import yaml
from funasr_peer import assert_same_pass, load, training_pass, transcripts, write_pieces
from nano_peer import (
    SMALL_LLM,
    chat_row,
    chat_tokens,
    dataset_batch,
    inference_batch,
    write_nano,
)

UNTIED = SMALL_LLM | {"tie_word_embeddings": False}
PARTS = ("audio_encoder", "audio_adaptor", "llm")
HOT_WORDS = ["开放时间", "New York"]
CTC = ("ctc_decoder.", "ctc.")


@pytest.fixture(scope="module")
def texts(chinese):
    return [row["text"] for row in chinese]


@pytest.fixture(scope="module")
def nano(tmp_path_factory, texts):
    """Untied, since a random model with a tied output only repeats its last token."""
    folder = write_nano(tmp_path_factory.mktemp("nano"), texts, UNTIED)
    return folder, load(folder)


def our_tokens(probe, folder, rows, *options):
    ours = probe("pass", folder, rows, *options)
    return [ours[f"labels.{i}"].long().tolist() for i in range(len(rows))]


@pytest.mark.parametrize("form", [{}, {"do_think": False}, {"sys_prompt": False}], ids=str)
def test_chats_have_the_tokens_of_the_dataset(probe, tmp_path, chinese, texts, form):
    folder = write_nano(tmp_path / "model", texts, dataset_conf=form)
    chats = [
        chat_row(chinese[0]),
        chat_row(chinese[1], "Speech transcription: ", system=None),
        chat_row(chinese[2], "\n\n 语音转写成中文：", " and then\n", system="\n你是速记员。 "),
        chat_row(chinese[3] | {"text": "It's 12 o'clock,  OK？"}, "", system=""),
    ]
    theirs = chat_tokens(dataset_batch(load(folder), chats, tmp_path))
    assert our_tokens(probe, folder, chats) == theirs


@pytest.mark.parametrize("history", [True, False])
def test_contexts_have_the_tokens_of_the_dataset(probe, tmp_path, chinese, texts, history):
    form = {"prompt_classes": "MultiContextPrompt", "prompt_conf": {"use_hist": history}}
    folder = write_nano(tmp_path / "model", texts, dataset_conf=form)
    everything = {"hist_context": "前一句", "one_pass_result": "此举", "hotwords": "网民"}
    rich = [
        chat_row(chinese[0], **everything),
        chat_row(chinese[1], "Speech transcription:", **everything),
        chat_row(chinese[2], "转写 it：", one_pass_result="so", asr_hotwords=["媒体"]),
        chat_row(chinese[3], "", one_pass_result="so", hotwords=""),
    ]
    bare = [
        chat_row(chinese[4]),
        chat_row(chinese[5], "Speech transcription:"),
        chat_row(chinese[6], hotwords=["媒体"]),
    ]
    theirs = chat_tokens(dataset_batch(load(folder), rich + bare, tmp_path))
    assert our_tokens(probe, folder, rich + bare, "context-header=on") == theirs
    assert our_tokens(probe, folder, rich) == theirs[: len(rich)]


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ([], {}),
        (["language=Chinese", "itn=off"], {"language": "中文", "itn": False}),
        (["language=粤语"], {"language": "粤语"}),
        (
            ["hotwords=开放时间,New York", "language=en"],
            {"hotwords": HOT_WORDS, "language": "英文"},
        ),
    ],
    ids=str,
)
def test_plain_rows_have_the_tokens_of_inference(probe, nano, chinese, options, asked):
    folder, peer = nano
    theirs = [chat_tokens(inference_batch(peer, row, **asked))[0] for row in chinese[:2]]
    assert our_tokens(probe, folder, chinese[:2], *options) == theirs


def test_hot_words_of_a_row_have_the_tokens_of_inference(probe, nano, chinese):
    folder, peer = nano
    theirs = chat_tokens(inference_batch(peer, chinese[0], HOT_WORDS))
    assert our_tokens(probe, folder, [chat_row(chinese[0], hotwords=HOT_WORDS)]) == theirs


@pytest.mark.parametrize(
    "frozen", [PARTS[:2], (), PARTS[::2], PARTS[1:]], ids=lambda parts: "+".join(parts) or "none"
)
def test_loss_and_gradients(probe, tmp_path, chinese, texts, frozen):
    flags = {f"{part}_conf": {"freeze": part in frozen} for part in PARTS}
    folder = write_nano(tmp_path / "model", texts, **flags)
    peer = load(folder)
    chats = [chat_row(row) for row in chinese[:3]]
    chats += [chat_row(chinese[3], "语音转写成中文："), chat_row(chinese[4], "", system="")]
    theirs = training_pass(peer.model, dataset_batch(peer, chats, tmp_path))
    trained = {name.split(".")[1] for name in theirs if name != "loss"}
    assert trained == set(PARTS) - set(frozen)
    assert_same_pass(probe("pass", folder, chats), theirs)


@pytest.mark.parametrize(
    "adaptor",
    [
        {"use_low_frame_rate": False},
        {"downsample_rate": 3, "attention_heads": 2},
        {"downsample_rate": 8, "n_layer": 0},
    ],
    ids=str,
)
def test_other_adaptors(probe, tmp_path, chinese, texts, adaptor):
    """One row, since FunASR's last run of frames would take in its padding."""
    flags = {"audio_encoder_conf": {"freeze": False}}
    flags["audio_adaptor_conf"] = adaptor | {"freeze": False}
    folder = write_nano(tmp_path / "model", texts, UNTIED, **flags)
    peer = load(folder)
    theirs = training_pass(peer.model, inference_batch(peer, chinese[1]))
    assert_same_pass(probe("pass", folder, chinese[1:2]), theirs)


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_rotary_frequencies_are_rounded_to_llm_dtype(probe, tmp_path, chinese, texts, dtype):
    """FunASR's inference casts the network back to fp32, as is done here."""
    flags = {"llm_conf": {"llm_dtype": dtype, "freeze": True}}
    flags["audio_adaptor_conf"] = {"freeze": False}
    folder = write_nano(tmp_path / "model", texts, UNTIED, **flags)
    peer = load(folder)
    peer.model.float().llm_dtype = "fp32"
    theirs = training_pass(peer.model, inference_batch(peer, chinese[1]))
    assert_same_pass(probe("pass", folder, chinese[1:2]), theirs)


def test_greedy_transcripts(stapes, tmp_path, nano, chinese):
    folder, peer = nano
    rows, heard = chinese[:6], []
    for options, asked in [
        ([], {"hotwords": []}),
        (["--hotwords", ",".join(HOT_WORDS)], {"hotwords": HOT_WORDS}),
        (["--language", "zh", "--itn", "off"], {"hotwords": [], "language": "中文", "itn": False}),
    ]:
        theirs = [text.strip() for text in transcripts(peer, rows, max_length=24, **asked)]
        ours = stapes.evaluate(folder, rows, tmp_path, "--max-tokens", "24", *options)[1]
        assert ours == theirs
        heard += theirs
    assert len(set(heard)) > 2 * len(rows)


def test_funasr_decodes_what_we_trained_with_its_prompt(stapes, tmp_path, chinese, texts):
    """From scratch. The saved folder alone tells FunASR the language and the hot words."""
    base = write_nano(tmp_path / "model", texts, llm_conf={"llm_dtype": "bf16"}) / "config.yaml"
    rows = [row | {"text": f"{row['text'][:4]}/sil \n{row['text'][4:6]}"} for row in chinese[:4]]
    options = "--freeze none --language zh --itn off --hotwords 网民 --batch-size 4 --lr 0.005"
    options += " --max-steps 150 --save-interval 150 --threads 1"
    stapes.train(base, rows, tmp_path / "run", options)
    saved = tmp_path / "run" / "last"
    peer = load(saved)
    assert peer.model.llm.dtype == torch.float32
    kept = {key: peer.kwargs[key] for key in ("language", "itn", "hotwords")}
    assert kept == {"language": "中文", "itn": False, "hotwords": ["网民"]}
    learned = [row["text"].replace("/sil \n", " ") for row in rows]
    assert transcripts(peer, rows) == learned
    assert stapes.evaluate(saved, rows, tmp_path)[1] == learned


@pytest.mark.parametrize("present", [True, False])
def test_ctc_tensors_are_carried_or_absent(stapes, tmp_path, chinese, texts, present):
    folder = tmp_path / "model"
    folder.mkdir()
    write_pieces(folder / "ctc.model", texts)
    write_nano(
        folder,
        texts,
        ctc_decoder="Transformer",
        ctc_decoder_conf={"downsample_rate": 1, "ffn_dim": 16, "llm_dim": 32, "n_layer": 1},
        ctc_vocab_size=50,
        ctc_conf={"ctc_type": "builtin"},
        dataset_conf={
            "ctc_tokenizer": "SentencepiecesTokenizer",
            "ctc_tokenizer_conf": {"bpemodel": None},
        },
    )
    whole = torch.load(folder / "model.pt")
    before = {name: w for name, w in whole.items() if present or not name.startswith(CTC)}
    assert any(name.startswith(CTC) for name in whole)
    torch.save({"state_dict": before}, folder / "model.pt")
    stapes.train(folder, chinese[:2], tmp_path / "run", "--max-steps 2 --lr 0.01 --threads 1")

    saved = tmp_path / "run" / "last"
    after = torch.load(saved / "model.pt")
    assert after.keys() == before.keys()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if name.startswith("llm.")}
    assert yaml.safe_load((saved / "config.yaml").read_text())["ctc_decoder"] == "Transformer"
    (folder / "ctc.model").unlink()
    peer = load(saved, lacking=() if present else CTC)
    assert (peer.model.ctc_decoder is not None) == present
