"""The loss of BiDist's later sessions.

With CE for cross-entropy, T for the distillation's temperature and the weights of the released code, it is

    CE(shots) + 5 CE(exemplars) + 100 T^2 KL(teacher || student) + mean over novel images of (1 - base share)
              + 5 CE(the gate's mixture) + 50 CE(the gate's choice of branch).
"""

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from ._bidist_mlps import apply_gate

_EXEMPLAR_WEIGHT = 5
_DISTILLATION_WEIGHT = 100
_MIXTURE_WEIGHT = 5
_GATE_WEIGHT = 50

_DISTILLATION_TEMPERATURE = 16

# Distillation covers the exemplars, and only this many of the session's own images.
_DISTILLED_SHOTS = 5


@attrs.frozen(kw_only=True)
class DistillationLogits:
    """The logits `[N, C]` of one batch under the two teachers and the student.

    Attributes:
        base: the logits of the frozen base branch.
        previous: the logits of the novel branch as the previous session left it.
        student: the logits of the novel branch that is being trained.
    """

    base: Tensor
    previous: Tensor
    student: Tensor


def session_loss(
    logits: DistillationLogits,
    labels: Tensor,
    base_shares: Tensor,
    gate: dict[str, Tensor],
    *,
    base_classes: int,
    shots: int,
) -> Tensor:
    """Return the loss of a batch that holds `shots` images of the session, followed by exemplars.

    `base_shares` is the base branch's share of each image's teacher.
    """
    is_novel = labels >= base_classes
    distillation_loss = _distillation_loss(logits, base_shares, shots)
    shot_loss = F.cross_entropy(logits.student[:shots], labels[:shots])
    exemplar_loss = F.cross_entropy(logits.student[shots:], labels[shots:])

    # This term pulls the teachers of novel images towards the base branch.
    share_penalty = torch.where(is_novel, 1 - base_shares, 0.0).sum() / is_novel.sum()

    mixed_logits, gate_logits = apply_gate(gate, logits.base, logits.student)
    mixture_loss = F.cross_entropy(mixed_logits, labels)
    right_branches = torch.where(is_novel, 1, 0)
    gate_loss = F.cross_entropy(gate_logits, right_branches)

    return (
        shot_loss
        + _EXEMPLAR_WEIGHT * exemplar_loss
        + _DISTILLATION_WEIGHT * distillation_loss
        + share_penalty
        + _MIXTURE_WEIGHT * mixture_loss
        + _GATE_WEIGHT * gate_loss
    )


def _distillation_loss(logits: DistillationLogits, base_shares: Tensor, shots: int) -> Tensor:
    teacher_logits = base_shares[:, None] * logits.base + (1 - base_shares[:, None]) * logits.previous
    first_row = max(0, shots - _DISTILLED_SHOTS)
    student = (logits.student[first_row:] / _DISTILLATION_TEMPERATURE).log_softmax(1)
    teacher = (teacher_logits[first_row:] / _DISTILLATION_TEMPERATURE).log_softmax(1)
    return _DISTILLATION_TEMPERATURE**2 * F.kl_div(student, teacher, reduction="batchmean", log_target=True)
