"""What docs/moving-espnet.md says of ESPnet's own light and dynamic convolutions."""

import pytest
import torch
from cases_convolutions import DECODER, ENCODER, KINDS, LINEAR, PLAIN, both
from model_cases import CONFORMER, Case
from model_peer import FEATURES, Peer

TOKENS = torch.tensor([[8, 3, 4, 2, 5]])


@pytest.fixture(params=KINDS)
def model(request, tmp_path):
    with torch.no_grad():
        yield Peer(Case("", both(request.param) | LINEAR), tmp_path).model.eval()


def test_its_encoder_reads_the_padding(model):
    features = torch.randn(1, 30, FEATURES)
    padded = torch.cat([features, torch.zeros(1, 5, FEATURES)], 1)
    alone = model.encoder(features, None)[0]
    among_longer = model.encoder(padded, (torch.arange(35) < 30).view(1, 1, -1))[0]
    gaps = (alone - among_longer[:, :30]).abs().amax(-1)[0]
    assert gaps[:15].max() < 1e-5 < 1e-2 < gaps[-1]  # the filters reach 2 and 13 frames ahead


def test_only_its_batched_search_depends_on_the_prefixs_length(model):
    memory = torch.randn(1, 7, model.adim)
    taught = model.decoder(TOKENS, None, memory, None)[0].log_softmax(-1)[0]
    states = [None]
    for length in range(1, TOKENS.shape[1] + 1):
        plain = model.decoder.score(TOKENS[0, :length], None, memory[0])[0]
        torch.testing.assert_close(plain, taught[length - 1])
        batched, states = model.decoder.batch_score(TOKENS[:, :length], states, memory)
        assert torch.allclose(batched[0], plain, atol=1e-2) == (length == 1)


@pytest.mark.parametrize(
    ("arguments", "failure"),
    [
        ({ENCODER: "light-dynamicconv2d"}, NotImplementedError),
        ({DECODER: "light-dynamicconv2d"}, NameError),
        ({**CONFORMER, ENCODER: "lightconv"}, ValueError),
        *(
            ({DECODER: kind, "ldconv_decoder_kernel_length": "3_4"}, RuntimeError)
            for kind in KINDS
            if kind != "dynamicconv"
        ),
    ],
)
def test_it_fails_on_what_we_refuse(tmp_path, arguments, failure):
    with pytest.raises(failure):
        Peer(Case("", PLAIN | arguments), tmp_path).train_once()
