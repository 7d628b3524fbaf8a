"""How `stapes asr_train` trains: its batches, the decay of eps, the return to the best weights,
early stopping, noise, and starting from other models."""

import json
import zipfile
from pathlib import Path

import pytest
from end_to_end.program import Stapes, column, events, history, record, tensors
from end_to_end.tones import write_manifest

TINY = {"elayers": 1, "eunits": 8, "eprojs": 8, "subsample": "1_2", "dunits": 8, "adim": 8}
FEATURES = Path(__file__).parents[1] / "fixtures/espnet/features"
QUIET = {"ngpu": 0, "threads": 1, "num_save_attention": 0, "num_save_ctc": 0}


@pytest.fixture
def asr_train(build, tmp_path, english):
    """Three steps an epoch. The dev set's texts are wrong, so that learning soon does it harm."""
    program = Stapes(build / "stapes", tmp_path)
    wrong = [row | {"text": "c c c c"} for row in english[12:15]]
    usual = TINY | QUIET | {"batch_size": 4, "outdir": "run", "patience": 0, "epochs": 2}
    usual["train_json"] = write_manifest(tmp_path / "train.json", english[:12])
    usual["valid_json"] = write_manifest(tmp_path / "dev.json", wrong)
    return lambda status=0, **flags: program.run("asr_train", status=status, **(usual | flags))


def weights(path):
    """The tensors of a state dict, in its order."""
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in archive.namelist() if "/data/" in name]


def weights_at(run, step):
    return weights(run / "checkpoints" / f"step-{step}" / "model.pt")


def setbacks(losses):
    return [loss > min(losses[: i + 1]) for i, loss in enumerate(losses)]


def test_sortagrad_takes_the_shortest_first_for_so_many_epochs(asr_train, run):
    asr_train(sortagrad=2, epochs=6)
    seconds = column(run, "audio_seconds")
    epochs = [seconds[i : i + 3] for i in range(0, 18, 3)]
    assert epochs[0] == epochs[1] == pytest.approx([0.64, 1.28, 1.92])
    assert all(sorted(epoch) == epochs[0] for epoch in epochs)
    assert any(epoch != epochs[0] for epoch in epochs[2:])


def test_long_rows_shrink_their_batch_and_minibatches_keeps_the_first(asr_train, run):
    asr_train(maxlen_in=40, minibatches=3, epochs=2)
    assert sorted(column(run, "utterances")) == [2, 2, 2, 2, 4, 4]
    assert column(run, "step", "val") == [3, 6]


@pytest.mark.heavy
def test_accumulation_ends_with_the_epoch(asr_train, run):
    asr_train(accum_grad=2)
    assert column(run, "utterances") == [8, 4, 8, 4]


@pytest.mark.heavy
@pytest.mark.parametrize("criterion", ["loss", "loss_eps_decay_only"])
def test_a_worse_epoch_decays_eps_and_may_bring_back_the_best(asr_train, run, criterion):
    asr_train(criterion=criterion, eps=0.01, eps_decay=0.5, epochs=10, keep_last=10)
    losses = column(run, "loss", "val")
    worse = setbacks(losses)
    assert any(worse[:-1])
    assert column(run, "eps") == [0.01 * 0.5 ** sum(worse[: step // 3]) for step in range(30)]
    epoch = worse.index(True)
    returned = weights_at(run, 3 * epoch + 3) == weights_at(run, 3 * epoch)
    assert returned == (criterion == "loss")
    assert record(run / "best")["step"] == 3 * (losses.index(min(losses)) + 1)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("key", "event", "figure"),
    [("validation/main/loss_ctc", "val", "ctc_loss"), ("main/acc", "train", "acc")],
)
def test_any_logged_value_stops_a_run_early(asr_train, run, key, event, figure):
    asr_train(early_stop_criterion=key, patience=2, eps=0.01, eps_decay=1, epochs=60)
    costs = column(run, figure, event)
    if event == "train":
        costs = [-sum(costs[i : i + 3]) / 3 for i in range(0, len(costs), 3)]
    stale = [i - costs.index(min(costs[: i + 1])) for i in range(len(costs))]
    assert stale.index(2) == len(costs) - 1 < 59


@pytest.mark.heavy
def test_a_run_resumes_exactly_from_within_an_epoch(asr_train, run, tmp_path):
    flags = {"criterion": "loss", "eps": 0.01, "eps_decay": 0.5, "epochs": 8, "grad_noise": "true"}
    flags |= {"dropout_rate": 0.1, "early_stop_criterion": "main/loss", "patience": 8}
    asr_train(outdir="whole", **flags)
    assert any(setbacks(column(tmp_path / "whole", "loss", "val")))
    for _ in range(7):
        asr_train(status=75, time_limit=0.001, **flags)
    asr_train(**flags)
    assert history(run) == history(tmp_path / "whole")
    assert weights_at(run, 24) == weights_at(tmp_path / "whole", 24)
    assert record(run / "last") == record(tmp_path / "whole" / "last")


@pytest.mark.heavy
def test_each_batch_weighs_the_same_in_a_validation(asr_train, run, tmp_path, english):
    def loss_on(name, rows):
        dev = write_manifest(tmp_path / f"{name}.json", rows)
        asr_train(valid_json=dev, outdir=name, epochs=1)
        return column(tmp_path / name, "loss", "val")[0]

    long, short = english[2:12:3], english[:1]
    means = [loss_on("long", long), loss_on("short", short)]
    assert loss_on("both", short + long) == pytest.approx(sum(means) / 2)


@pytest.mark.heavy
@pytest.mark.parametrize("shard", [None, True])
def test_two_ranks_take_the_steps_and_decisions_of_one(asr_train, run, tmp_path, shard):
    flags = {"criterion": "loss", "eps": 0.01, "eps_decay": 0.5, "epochs": 8, "maxlen_in": 40}
    flags |= {"atype": "location", "aconv_chans": 2, "dropout_rate": 0.1, "num_save_attention": 1}
    asr_train(outdir="one", **flags)
    asr_train(devices=2, shard=shard, **flags)
    assert any(setbacks(column(run, "loss", "val")))
    for key, event in [("loss", "train"), ("eps", "train"), ("loss", "val"), ("acc", "val")]:
        wanted = column(tmp_path / "one", key, event)
        assert column(run, key, event) == pytest.approx(wanted, rel=1e-3)
    assert list(map(len, weights(run / "model.loss.best"))) == list(map(len, weights_at(run, 32)))


@pytest.mark.heavy
def test_noise_has_a_deviation_of_one_for_each_pass(asr_train, run):
    asr_train(grad_noise="true", accum_grad=3, epochs=1, eunits=32)
    (moments,) = (run / "checkpoints" / "step-1").glob("optim*.safetensors")
    count = sum(len(values) for values in tensors(moments).values()) / 2
    assert column(run, "grad_norm") == pytest.approx([(3 * count) ** 0.5], rel=0.03)


@pytest.mark.heavy
def test_noam_starts_at_its_first_step(asr_train, run):
    module = "espnet.nets.pytorch_backend.e2e_asr_transformer:E2E"
    asr_train(
        model_module=module,
        eprojs=None,
        subsample=None,
        dlayers=1,
        opt="noam",
        transformer_lr=2,
        transformer_warmup_steps=4,
    )
    rates = [2 * 8**-0.5 * min(step**-0.5, step * 4**-1.5) for step in range(1, 7)]
    assert column(run, "lr") == pytest.approx(rates)


@pytest.mark.heavy
def test_borrowed_modules_that_are_frozen_stay_as_they_were(asr_train, run, tmp_path):
    asr_train(outdir="lender", epochs=1, seed=5)
    lender = tmp_path / "lender" / "model.loss.best"
    asr_train(enc_init=lender, freeze_mods="enc.enc.0.birnn", epochs=1)
    pairs = zip(weights(lender), weights(run / "model.loss.best"), strict=True)
    same = [old == new for old, new in pairs]
    assert same == [True] * 8 + [False] * (len(same) - 8)

    wider = asr_train(status=1, enc_init=lender, eunits=9, outdir="wider").stderr
    assert "--enc-init" in wider and "[32, 80]" in wider and "[36, 80]" in wider
    absent = asr_train(status=1, dec_init=lender, dec_init_mods="decoder.", outdir="absent")
    assert "with decoder. in --dec-init-mods" in absent.stderr
    assert "matches no tensor" in asr_train(status=2, freeze_mods="encoder", outdir="x").stderr


def test_borrowed_tokens_keep_their_meaning(asr_train, tmp_path, english):
    asr_train(outdir="lender", epochs=1)
    lender = "lender/model.loss.best"
    rows = [row | {"text": row["text"].replace("a", "d")} for row in english[:12]]
    other = {"train_json": write_manifest(tmp_path / "other.json", rows), "epochs": 1}
    ways = [{"resume": lender}, {"dec_init": lender}, {"enc_init": lender, "enc_init_mods": "ctc"}]
    for flags in ways:
        assert "--dict lender/units.txt" in asr_train(status=1, **other | flags).stderr
    same = asr_train(dec_init=lender, dict="lender/units.txt", outdir="same", **other)
    assert "another dictionary" not in same.stderr
    (tmp_path / "units").write_text("<unk> 1\n<space> 2\nb 3\nc 4\nd 5\n")
    given = asr_train(dec_init=lender, dict="units", outdir="given", **other)
    assert f"warning: --dec-init {lender} was trained with another dictionary" in given.stderr

    encoder = asr_train(enc_init=lender, outdir="encoder", **other).stderr
    assert "afresh; --preprocess-conf lender/model.preprocess.yaml keeps" in encoder
    kept = asr_train(enc_init=lender, preprocess_conf="lender/model.preprocess.yaml", **other)
    statistics = [(tmp_path / name / "model.cmvn.ark").read_bytes() for name in ("lender", "run")]
    assert "afresh" not in kept.stderr and statistics[0] == statistics[1]
    wider = asr_train(status=1, resume=lender, eunits=9, outdir="wider").stderr
    assert f"stapes: {lender}: the tensor" in wider


def test_an_encoder_that_gets_other_features_is_warned_of(asr_train, tmp_path):
    def row(ids):
        heard = {"feat": str(FEATURES / "feats.npy"), "filetype": "npy", "shape": [20, 6]}
        said = {"tokenid": " ".join(ids), "shape": [len(ids), 4], "text": "a" * len(ids)}
        return {"input": [heard], "output": [said]}

    (tmp_path / "units").write_text("<unk> 1\na 2\n")
    (tmp_path / "data.json").write_text(json.dumps({"utts": {"u": row("2"), "v": row("")}}))
    stored = {"train_json": "data.json", "valid_json": "data.json", "dict": "units"}
    first = asr_train(outdir="stored", **stored).stderr
    assert "1 of 2 rows have too few frames for their text, or no tokens" in first
    flags = {"enc_init_mods": "enc.enc.0.bt0", "epochs": 1}
    made = asr_train(enc_init="stored/model.loss.best", outdir="made", **flags)
    assert "its encoder has heard stored features" in made.stderr
    back = asr_train(enc_init="made/model.loss.best", **flags | stored)
    assert "will now hear stored features" in back.stderr


@pytest.mark.heavy
def test_the_earliest_of_equal_epochs_is_the_best_everywhere(asr_train, run):
    result = asr_train(eps=1e-30, epochs=3)
    assert len(set(column(run, "acc", "val"))) == 1
    assert record(run / "best")["step"] == 3 and "best: step 3, epoch 1," in result.stdout
    within = asr_train(eps=1e-30, save_interval_iters=2, outdir="within")
    assert "best: step 2, loss" in within.stdout


def test_a_row_that_ctc_cannot_align_trains_the_decoder_alone(asr_train, run, tmp_path, english):
    rows = [*english[:3], english[0] | {"text": "a b c a b c a b c"}]
    train = write_manifest(tmp_path / "long.json", rows)
    assert "1 of the training rows have too few frames" in asr_train(train_json=train).stderr
    assert column(run, "utterances") == [4, 4] and not events(run, "skip")
    asr_train(train_json=train, mtlalpha=1, outdir="ctc")
    assert column(tmp_path / "ctc", "utterances") == [3, 3]
    assert "too_many_tokens" in (tmp_path / "ctc" / "dropped.jsonl").read_text()
