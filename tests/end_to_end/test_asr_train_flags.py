"""The command line of `stapes asr_train`, and what it makes of a folder that holds a run."""

import json
import re
import shutil
from pathlib import Path

import pytest
from end_to_end.flag_trials import REFUSED, TRIALS
from end_to_end.program import Stapes, checkpoints, column, complaint, digests, events, history
from end_to_end.tones import write_manifest

ROOT = Path(__file__).parents[2]
MODULE = "espnet.nets.pytorch_backend.e2e_asr{}:E2E"
TRANSFORMER = MODULE.format("_transformer")
TRANSDUCER = MODULE.format("_transducer")
NEEDED = ["--train-json", "a", "--valid-json", "b", "--outdir", "run", "--ngpu", "0", "-b", "4"]
SIZES = {"elayers": 1, "eunits": 8, "dlayers": 1, "dunits": 8, "adim": 8}


@pytest.fixture
def script(build, tmp_path):
    """The program under the name that recipes call."""
    return Stapes(build / "asr_train.py", tmp_path)


def read(script, *words, **flags):
    """The arguments and the notices."""
    result = script.run(*NEEDED, *words, dry_run=True, **flags)
    return json.loads(result.stdout), result.stderr


def has(arguments, **expected):
    assert {key: arguments[key] for key in expected} == expected


def write(script, name, text):
    (script.folder / name).parent.mkdir(exist_ok=True)
    (script.folder / name).write_text(text)
    return name


def test_each_module_has_its_own_flags_and_defaults(script):
    rnn, notices = read(script)
    assert notices == ""
    has(rnn, backend="pytorch", model_module=MODULE.format(""), version="202506", resume="")
    has(rnn, etype="blstmp", eps=1e-8, enc_init_mods=["enc.enc."], freeze_mods=None, use_ddp=False)
    transformer, _ = read(script, model_module=TRANSFORMER)
    has(transformer, transformer_lr=10, transformer_attn_dropout_rate=None)
    conformer, _ = read(script, model_module=MODULE.format("_conformer"))
    has(conformer, rel_pos_type="legacy", transformer_length_normalized_loss=True)
    assert "transformer_lr" not in rnn and not {"etype", "macaron_style"} & set(transformer)


def test_the_forms_of_a_flag(script):
    words = ["--resume", "--preprocess-conf", "--epo=7", "-u16", "-N", "-1", "--penalty", "-.5"]
    words += ["--batch-seqs", "1_000", "--report-c", "--grad-noise", "Y", "--thre", "2"]
    arguments, _ = read(script, *words, "--freeze-mods", "enc.,dec.embed", "--threads", "1")
    has(arguments, resume="", preprocess_conf=None, epochs=7, eunits=16, minibatches=-1)
    has(arguments, penalty=-0.5, batch_size=1000, report_cer=True, grad_noise=True, threshold=2)
    has(arguments, freeze_mods=["enc.", "dec.embed"])
    assert "threads" not in arguments


def test_files_lie_in_layers_under_the_flags(script):
    first = "epochs: 1\nseed: 1\nelayers: 1\nadim: 1\neunits: wrong\nreport-cer: true\ndict: d\n"
    first += "report-wer: yes\neps: 1e-6\nsubsample: 1_2_2\nlsm-type: unigram\nctc_type: builtin\n"
    second = "epoch: 2\nseed: 2\nelayers: 2\neunits: 2\nreport-cer: false\nadim:\nlsm-type: ''\n"
    files = {
        "config3": write(script, "c.yaml", "seed: 3\nelayers: 9\nelayers: 3\n"),
        "config2": write(script, "b.yaml", second),
        "config": write(script, "conf/a.yaml", first),
    }
    arguments, notices = read(script, "--seed", "4", **files)
    has(arguments, adim=1, epochs=2, eunits=2, elayers=3, seed=4, config2="b.yaml", dict="d")
    has(arguments, report_cer=False, report_wer=True, eps=1e-6, lsm_type="unigram")
    has(arguments, subsample="1_2_2")
    assert notices == "c.yaml repeats the key elayers, and its last value counts\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--mtlalhpa 1", "unknown flag --mtlalhpa; did you mean --mtlalpha?"),
        ("--batch_size 1", "did you mean --batch-size?"),
        ("--thread 1", "did you mean --threads?"),
        ("--ep 1", "--ep is ambiguous: it may be --eps, --eps-decay, --epochs, --eprojs"),
        ("--macaron-style true", "--macaron-style is a flag of another --model-module"),
        ("--epochs", "--epochs needs a value"),
        ("--epochs 1.5", '--epochs takes a whole number, not "1.5"'),
        ("--mtlalpha 1.1", "--mtlalpha must be at most 1"),
        ("--opt sgd", "--opt takes adadelta|adam|noam"),
        ("--grad-noise maybe", "--grad-noise takes true or false"),
        ("--report-cer true", "--report-cer takes no value"),
        ("stray", 'unexpected argument "stray"'),
        ("--threads 0", "--threads must be at least 1"),
        ("--outdir=", "--outdir DIR is required"),
        ("--batch-count bin", "--batch-count bin needs --batch-bins"),
        ("--opt noam", "which the RNN model lacks"),
        ("--early-stop-criterion acc", "is no score of the log"),
        ("--early-stop-criterion validation/main/wer", "it needs --report-wer"),
        ("--early-stop-criterion main/cer --report-cer", "it needs validation/ in front"),
        ("--early-stop-criterion main/loss_ctc --mtlalpha 0", "it needs --mtlalpha above 0"),
        ("--model-module mine:E2E", "--model-module mine:E2E is unknown"),
        (
            "--elayers 1 --elayers 2 --num-encs 3",
            "--elayers has 2 values; give one for each of the 3",
        ),
        ("--num-encs 2 --etype custom", "--etype custom is refused"),
        ("--num-encs 2 --early-stop main/loss_ctc3", "it needs --num-encs 3"),
        ("--early-stop main/loss_trans", "it needs another --model-module"),
        (f"--num-spkrs 2 --model-module {TRANSFORMER}", "e2e_asr_mix or e2e_asr_mix_transformer"),
        (f"--num-encs 2 --model-module {TRANSFORMER}", "needs the --model-module e2e_asr_mulenc"),
        (f"--model-module {MODULE.format('_mix')}", "e2e_asr_mix needs --num-spkrs above 1"),
        (f"--model-module {MODULE.format('_mulenc')}", "e2e_asr_mulenc needs --num-encs above 1"),
        (f"--model-module {TRANSDUCER} --dtype custom --other 1", "--dtype custom is refused"),
        (f"--model-module {TRANSDUCER} --enc-block-arch {{}}", "--enc-block-arch {} is refused"),
        (f"--model-module {TRANSDUCER} --opt noam", "needs a transducer's --noam-adim"),
        (f"--model-module {TRANSDUCER} --early-stop main/loss_lm", "it needs --use-lm-loss"),
    ],
)
def test_wrong_usage_is_named(script, run, line, cause):
    assert cause in complaint(script.run(*NEEDED, *line.split(), status=2))
    assert not run.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("eunit_s: 1", "unknown flag --eunit_s; did you mean --eunits?"),
        ("elayers: [1, 2]", "elayers takes a plain value"),
        ("elayers: 0", "--elayers must be at least 1"),
        ("config2: other.yaml", "a file cannot name another"),
    ],
)
def test_a_wrong_key_names_its_file(script, text, cause):
    result = script.run(*NEEDED, config=write(script, "a.yaml", text), status=2)
    assert f"a.yaml: {cause}" in complaint(result)


@pytest.mark.parametrize(
    ("line", "notice"),
    [
        ("--backend chainer", "--backend chainer is taken as pytorch"),
        ("--model-module espnet.nets.chainer_backend.e2e_asr:E2E", "is taken as espnet.nets.pyt"),
        ("--train-dtype float64", "--train-dtype float64 is taken as"),
        ("--debugdir d", "--debugdir d has no effect"),
        ("--patience", "--patience has no value, so it is 3"),
        ("--opt adam --eps 1e-3", "--eps has no effect"),
        ("--lsm-weight 0.1", "--lsm-weight has no effect"),
        ("--mtlalpha 1 --criterion loss", "the run never stops early"),
        ("--mtlalpha 1 --patience 0", "never decays --eps"),
        (
            "--use-wpe true --btype gru",
            "--use-wpe and --btype have no effect without --use-frontend",
        ),
        (f"--model-module {TRANSFORMER} --use-frontend 1", "in the module e2e_asr_transformer"),
        ("--use-frontend true --ref-channel 0 --badim 8", "without --ref-channel below 0"),
        ("--num-encs 2 -u1 -u2 -u3", "--eunits has 3 values, and only the first 2 count"),
        (f"--model-module {TRANSDUCER} --patience 0", "--criterion acc is taken as loss"),
        (f"--model-module {TRANSDUCER} --opt adam", "the run never stops early"),
        (
            f"--model-module {TRANSFORMER} --transformer-decoder-selfattn-layer-type lightconv "
            "--ldconv-decoder-kernel-length 3-5",
            "--ldconv-decoder-kernel-length 3-5 is taken as 3_5",
        ),
        ("--ngpu 3", "--ngpu 3 makes --batch-size 12"),
    ],
)
def test_what_is_not_taken_literally_gets_a_notice(script, line, notice):
    _, notices = read(script, *line.split())
    assert notice in notices and notices.count("\n") == 1


def test_several_encoders_take_each_list_from_one_place(script):
    text = "num-encs: 2\netype: [gru, lstm]\nelayers: [1, 2]\neunits: 7\nadim: [5, 6]\n"
    arguments, notices = read(script, "--adim=3", "--adim=4", config=write(script, "a.yaml", text))
    has(arguments, model_module=MODULE.format("_mulenc"), etype=["gru", "lstm"], elayers=[1, 2])
    has(arguments, eunits=[7, 7], adim=[3, 4], subsample=["1", "1"], eprojs=320)
    assert notices == ""


def test_a_transducer_has_older_names_for_noams_flags(script):
    older = {"adim": 8, "transformer_lr": 2, "transformer_warmup_steps": 3}
    arguments, _ = read(
        script, "--aux-transducer-loss-enc=[1, 2]", model_module=TRANSDUCER, **older
    )
    has(arguments, noam_adim=8, noam_lr=2, optimizer_warmup_steps=3)
    has(arguments, aux_transducer_loss_enc_output_layers=[1, 2])
    assert not set(older) & set(arguments)


def test_a_gpu_that_is_asked_for_must_be_there(script):
    assert "--ngpu 0 trains on the CPU" in complaint(script.run(*NEEDED, ngpu=1, status=1))


def test_the_help_and_the_page_have_every_flag(script):
    table = script.run("--help-table").stdout
    rows = re.findall(r"^\| `--([\w-]+)`", table, re.M)
    assert sorted(row.replace("-", "_") for row in rows) == sorted({*TRIALS, *REFUSED})
    assert re.findall(r"^  --([\w-]+)", script.run("-h").stdout, re.M)[: len(rows)] == rows
    assert (ROOT / "docs/asr_train.md").read_text().endswith(table)


@pytest.fixture
def train(script, store, english):
    """Two epochs of two steps."""
    usual = SIZES | {"outdir": "run", "ngpu": 0, "threads": 1, "batch_size": 4, "epochs": 2}
    usual |= {"num_save_attention": 0, "num_save_ctc": 0}
    usual["train_json"] = write_manifest(store / "asr_train.json", english[:8])
    usual["valid_json"] = write_manifest(store / "asr_valid.json", english[8:11])

    def start(*words, **flags):
        rnn = {} if "model_module" in flags else {"eprojs": 8}
        return script.run(*words, **(usual | rnn | flags))

    return start


def weights(run):
    return digests(run / "last")["model.pt"]


def test_a_run_and_its_repetition_from_config_yaml(train, build, run, tmp_path):
    result = train("--resume", "--preprocess-conf", report_cer=True)
    assert result.stdout.endswith("The model is run/model.acc.best\n")
    assert (run / "model.acc.best").exists() and re.search(r"best: .*, cer \d", result.stdout)
    assert column(run, "lr") == [1] * 4 and column(run, "step", "val") == [2, 4]
    arguments = json.loads((run / "model.json").read_text())[2]
    has(arguments, eunits=8, backend="pytorch", resume="")
    assert arguments["char_list"] == ["<blank>", "<unk>", "<space>", "a", "b", "c", "<eos>"]
    (tmp_path / "elsewhere").mkdir()
    other = Stapes(build / "stapes", tmp_path / "elsewhere")
    other.run("asr_train", config=run / "config.yaml", outdir="again")
    assert weights(other.folder / "again") == weights(run)


@pytest.mark.heavy
def test_noam_and_adam_have_espnets_rates(train, tmp_path):
    noam = {"opt": "noam", "transformer_lr": 2, "transformer_warmup_steps": 3}
    result = train(model_module=TRANSFORMER, outdir="noam", mtlalpha=1, **noam)
    rates = [2 * 8**-0.5 * min(step**-0.5, step * 3**-1.5) for step in range(1, 5)]
    assert column(tmp_path / "noam", "lr") == pytest.approx(rates)
    assert result.stdout.endswith("The model is noam/model.loss.best\n")
    train(outdir="adam", opt="adam", accum_grad=2, save_interval_iters=1, max_steps=1)
    assert column(tmp_path / "adam", "lr") == [1e-3]
    assert column(tmp_path / "adam", "utterances") == [8]


@pytest.mark.heavy
@pytest.mark.parametrize("key", ["validation/main/acc", "validation/main/cer_ctc", "main/acc"])
def test_patience_watches_a_key_of_the_log(train, run, key):
    still = {"opt": "noam", "transformer_lr": 0, "model_module": TRANSFORMER, "batch_size": 8}
    result = train(epochs=9, patience=2, early_stop_criterion=key, **still)
    assert f"no gain in {key} for 2 epochs" in result.stdout
    assert len(events(run, "val")) == 3


@pytest.mark.heavy
def test_the_same_folder_resumes_and_announces_what_may_change(train, run, tmp_path):
    train(outdir="whole")
    train(epochs=1)
    result = train("--resume", report_interval_iters=2, debugmode=0)
    assert "resuming run after step 2" in result.stderr
    assert "--report-interval-iters was 100 and is 2 from here on" in result.stderr
    assert result.stderr.count("--epochs was 1 and is 2") == 1 and "schedule" not in result.stderr
    assert weights(run) == weights(tmp_path / "whole")
    assert history(run) == history(tmp_path / "whole")


@pytest.mark.heavy
def test_what_would_make_another_run_is_refused(train, script, run, english):
    train(epochs=1)
    before = digests(run)
    fewer = write_manifest(script.folder / "fewer.json", english[:7])
    for flags, cause in [
        ({"eunits": 9}, "--eunits was 8 and is now 9"),
        ({"model_module": TRANSFORMER}, "--model-module was"),
        ({"batch_size": 2}, "--batch-size was 4 and is now 2"),
        ({"ngpu": 2, "device": "cpu", "devices": 1}, "--ngpu was 0 and is now 2"),
        ({"seed": 2}, "--seed was 1 and is now 2"),
        ({"opt": "adam"}, "--opt was adadelta and is now adam"),
        ({"dict": write(script, "units", "<unk> 1\n")}, "it had no --dict"),
        ({"preprocess_conf": write(script, "p.yaml", "process: []")}, "no --preprocess-conf"),
        ({"train_json": fewer}, "it had other --train-json data"),
    ]:
        refusal = train(status=1, **flags).stderr
        assert cause in refusal and "another --outdir" in refusal
    assert digests(run) == before


@pytest.mark.heavy
def test_advice_names_flags_that_the_command_takes(train, run):
    noam = {"model_module": TRANSFORMER, "opt": "noam", "transformer_warmup_steps": 1}
    still = train(transformer_lr=0, outdir="still", epochs=1, **noam).stderr
    diverged = train(transformer_lr=1e30, outdir="diverged", batch_size=1, status=1, **noam).stderr
    assert "--transformer-lr 0" in still and "and another --outdir" in diverged
    assert not re.search(r"--(lr|exp|sched)\b", still + diverged)
    train(mindur=0.2, maxdur=0.4, epochs=1)
    assert column(run, "utterances") == [3]


def test_espnets_own_run_is_not_overwritten(train, script, run):
    write(script, "run/snapshot.ep.1", "weights")
    assert "holds snapshot.ep.1 of another run" in complaint(train(status=1))
    assert [path.name for path in run.iterdir()] == ["snapshot.ep.1"]


@pytest.mark.heavy
def test_a_snapshot_is_gone_back_to_only_once(train, run):
    train(epochs=3)
    whole = weights(run)
    assert "resuming run after step 2" in train(resume="run/snapshot.ep.1").stderr
    assert checkpoints(run)[-1] == 4
    assert "resuming run after step 4" in train(resume="run/snapshot.ep.1", epochs=3).stderr
    assert weights(run) == whole


def test_weights_alone_start_a_run_that_then_resumes_itself(train, run, tmp_path):
    train(outdir="theirs", batch_size=8, epochs=3)
    shutil.copy(tmp_path / "theirs/last/model.pt", tmp_path / "weights")
    result = train(resume="weights", batch_size=8, epochs=1)
    assert "only the weights are taken from weights" in result.stderr
    assert column(run, "loss")[0] < column(tmp_path / "theirs", "loss")[-1]
    result = train(resume="weights", batch_size=8)
    assert "resuming run after step 1" in result.stderr and "only the weights" not in result.stderr
    result = train(resume="theirs/last/model.pt", batch_size=8, status=1)
    assert "holds a run already" in result.stderr


@pytest.mark.heavy
def test_ranks_start_under_the_scripts_name(train, tmp_path):
    train(outdir="one", batch_size=8)
    result = train(outdir="two", ngpu=2, device="cpu", backend="chainer")
    assert "ranks: 2" in result.stderr and result.stderr.count("--backend chainer") == 1
    expected = column(tmp_path / "one", "loss")
    assert column(tmp_path / "two", "loss") == pytest.approx(expected, rel=1e-4)
    train(outdir="ddp", ngpu=2, device="cpu", use_ddp=True, batch_size=2)
    assert column(tmp_path / "ddp", "utterances") == [4] * 4
