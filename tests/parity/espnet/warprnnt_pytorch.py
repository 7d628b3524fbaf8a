"""Stands in for the package of this name, which ESPnet's transducer imports for its loss."""

from typing import Any

import torch
from torchaudio.functional import rnnt_loss


class RNNTLoss:
    """FastEmit scales the gradients of the labels' log probabilities, and not the loss's value."""

    def __init__(self, blank: int, reduction: str, fastemit_lambda: float) -> None:
        self.blank, self.reduction, self.fast_emit = blank, reduction, fastemit_lambda

    def __call__(self, logits: Any, labels: Any, frames: Any, lengths: Any) -> Any:
        scores = logits.log_softmax(-1)
        if scores.requires_grad:
            factors = torch.full(scores.shape[-1:], 1 + self.fast_emit)
            factors[self.blank] = 1
            scores.register_hook(lambda gradient: gradient * factors)
        return rnnt_loss(
            *(scores, labels, frames, lengths),
            blank=self.blank,
            reduction=self.reduction,
            fused_log_softmax=False,
        )
