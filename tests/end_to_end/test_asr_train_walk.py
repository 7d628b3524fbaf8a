"""Every flag of ESPnet's asr_train.py and of its modules: none is refused, and each either changes
a run or gives its documented notice. tests/parity holds the lists equal to ESPnet's."""

import pytest
from end_to_end.flag_trials import (
    ARRAY,
    AUXILIARY,
    FUSION,
    HAN_LOCATION,
    JOINT,
    LIGHT_DECODER,
    LIGHT_ENCODER,
    LOCATION,
    MASKED_WPE,
    MODULES,
    NOAM,
    REFUSED,
    SEARCH,
    TRIALS,
    WITH_LM,
    WPE,
)
from end_to_end.flag_walk import Walk, dashed, scratch_folder

pytestmark = pytest.mark.heavy

# What the usual run has no use for, whatever its module.
CONTEXTS = [ARRAY, WPE, MASKED_WPE, NOAM, JOINT, SEARCH, FUSION, LOCATION, HAN_LOCATION]
CONTEXTS += [LIGHT_ENCODER, LIGHT_DECODER, WITH_LM, AUXILIARY]
IDLE = {key for key, trial in TRIALS.items() if trial.context in CONTEXTS}
IDLE -= {"weights_ctc_dec", "use_symm_kl_div_loss"}


@pytest.fixture(scope="module")
def walks(build):
    with scratch_folder() as folder:
        yield {module: Walk(build, folder, module) for module in MODULES}


@pytest.fixture(scope="module")
def common(walks):
    """The script's flags, and the few that all modules add alike."""
    return set.intersection(*(walk.keys for walk in walks.values()))


def test_every_flag_has_a_trial(walks):
    assert set.union(*(walk.keys for walk in walks.values())) == set(TRIALS) | REFUSED


def test_the_flags_of_the_script(walks, common):
    walks["e2e_asr"].check(common)


@pytest.mark.parametrize("module", MODULES)
def test_the_flags_of_a_module(walks, common, module):
    sizes = {"elayers", "eunits", "dlayers", "dunits", "dropout_rate"}
    walks[module].check(walks[module].keys - common - REFUSED | sizes)


@pytest.mark.parametrize("module", MODULES)
def test_flags_that_lack_their_context_say_so_and_do_nothing(walks, module):
    walk = walks[module]
    idle = {key: TRIALS[key].value for key in IDLE if key in walk.keys}
    outcome = walk.run(idle)
    assert [dashed(key) for key in idle if not walk.notice_for(key, outcome)] == []
    assert outcome.status == 0 and outcome.seen == walk.run({}).seen
