"""The flags of the installed asr_train.py and of its modules are those that the walk of
tests/end_to_end tries. Here each module also walks all the flags of the script."""

import re
import subprocess

import pytest
from end_to_end.flag_trials import MASKED_WPE, MODULES, REFUSED, TRIALS, module_path
from end_to_end.flag_walk import Walk, scratch_folder
from espnet.bin import asr_train
from espnet.utils.dynamic_import import dynamic_import
from script_peer import our_arguments, their_arguments

COUNTS = {
    "e2e_asr_mix": ["--num-spkrs=2"],
    "e2e_asr_mix_transformer": ["--num-spkrs=2"],
    # ESPnet's model fails without the weights, which Stapes then takes to be equal.
    "e2e_asr_mulenc": ["--num-encs=2", *["--weights-ctc-train=1", "--weights-ctc-dec=1"] * 2],
}


def actions_of(module=None):
    parser = asr_train.get_parser()
    if module:
        dynamic_import(module_path(module)).add_arguments(parser)
    return [action for action in parser._actions if action.dest != "help"]


def usual_words(module, folder):
    (folder / "units").write_text("<unk> 1\n")
    words = ["--model-module", module_path(module), "-b3", "--ngpu=0", "--outdir", "out"]
    words += ["--dict", str(folder / "units"), "--train-j", "a", "--valid", "b"]
    return words + COUNTS.get(module, [])


def test_the_trials_are_of_espnets_whole_list():
    keys = {action.dest for module in MODULES for action in actions_of(module)}
    print(f"\n{len(actions_of())} flags of the script, {len(keys)} with its modules'")
    assert keys == set(TRIALS) | REFUSED
    assert not REFUSED & {action.dest for action in actions_of()}


@pytest.mark.parametrize("module", MODULES)
def test_the_flags_and_their_defaults_are_espnets(module, build, tmp_path):
    words = usual_words(module, tmp_path)
    assert our_arguments(build, words) == their_arguments(words)


@pytest.mark.parametrize("module", MODULES)
def test_each_name_of_each_flag_is_read_as_espnet_reads_it(module, build, tmp_path):
    fixed = {"config", "config2", "config3", "dict", "model_module", "num_spkrs", "num_encs"}
    fixed |= {"ngpu", "use_ddp", "backend", "weights_ctc_train", "weights_ctc_dec"} | REFUSED
    for choice in (0, -1):
        words = usual_words(module, tmp_path) + ["--backend=pytorch"]
        for action in actions_of(module):
            if action.dest not in fixed:
                value = [] if action.nargs == 0 else [str(TRIALS[action.dest].value)]
                repeats = 2 if type(action).__name__ == "_AppendAction" else 1
                words += [action.option_strings[choice], *value] * repeats
        assert our_arguments(build, words) == their_arguments(words)


def test_the_choices_are_espnets(build):
    table = subprocess.check_output([build / "asr_train.py", "--help-table"], text=True)
    ours = {
        flag.replace("-", "_"): set(re.split(", | or ", choices))
        for flag, choices in re.findall(
            r"^\| `--([\w-]+)`.*\. It takes (.*?)(?:\.| \|)", table, re.M
        )
    }
    theirs = {}
    for action in (action for module in MODULES for action in actions_of(module)):
        if action.choices and action.type is not int:
            theirs.setdefault(action.dest, set()).update(filter(None, action.choices))
    assert ours == theirs


@pytest.mark.parametrize("module", [module for module in MODULES if module != "e2e_asr"])
def test_a_module_walks_the_flags_of_the_script(module, build):
    left_out = {"model_module", "num_spkrs", "num_encs"}  # which choose the module
    if module == "e2e_asr_mix":  # with which no beamformer would part the voices in every step
        left_out |= {"use_beamformer", "use_dnn_mask_for_wpe"}
        left_out |= {key for key, trial in TRIALS.items() if trial.context == MASKED_WPE}
    with scratch_folder() as folder:
        Walk(build, folder, module).check({action.dest for action in actions_of()} - left_out)
