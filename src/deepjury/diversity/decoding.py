"""Conversion of the outputs of one member group to class probabilities."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, one_hot

Decoding = Literal["loss", "vote"]
Voting = Literal["soft", "hard"]
VoteLevel = Literal["classes", "dichotomies"]


def compute_class_scores(outputs: Tensor, code: Tensor | None, decoding: Decoding) -> Tensor:
    """Convert (..., dichotomy) logits to (..., class) scores. Without a code, the outputs are the scores.

    `"loss"` scores a class by the log-likelihood of its code word. `"vote"` counts the dichotomies that
    agree with the word minus those that disagree, which ranks the classes as the Hamming distance does.
    """
    if code is None:
        return outputs
    if decoding == "vote":
        margins = outputs @ code.T
        tie_break = 0.49 * margins / margins.abs().amax(-1, keepdim=True).clamp_min(1e-30)
        return outputs.sign() @ code.T + tie_break
    log_likelihood = logsigmoid(outputs) @ code.relu().T + logsigmoid(-outputs) @ (-code).relu().T
    # A code word with more zeros sums fewer negative terms, so all words are scaled to the mean length.
    lengths = code.abs().sum(1)
    return log_likelihood * (lengths.mean() / lengths)


def compute_vote_fractions(probabilities: Tensor) -> Tensor:
    """Return the fraction of members that rank each outcome first, from (member, ..., outcome) values."""
    return one_hot(probabilities.argmax(-1), probabilities.shape[-1]).to(probabilities.dtype).mean(0)


def break_ties(vote_fractions: Tensor, soft_probabilities: Tensor, member_count: int) -> Tensor:
    """Add the soft vote as one extra vote. It differs between outcomes by less than one vote."""
    return (member_count * vote_fractions + soft_probabilities) / (member_count + 1)


def aggregate_votes(probabilities: Tensor, voting: Voting) -> Tensor:
    """Reduce (member, ..., outcome) probabilities over the members."""
    mean = probabilities.mean(0)
    if voting == "soft":
        return mean
    return break_ties(compute_vote_fractions(probabilities), mean, probabilities.shape[0])


@dataclass(frozen=True)
class VoteAggregator:
    """Decodes, calibrates and aggregates (member, row, output) logits."""

    code: Tensor | None
    decoding: Decoding = "loss"
    voting: Voting = "soft"
    vote_on: VoteLevel = "classes"
    temperature: float = 1.0

    def compute_member_probabilities(self, outputs: Tensor) -> Tensor:
        """Return (member, row, class) probabilities."""
        return (compute_class_scores(outputs, self.code, self.decoding) / self.temperature).softmax(-1)

    def compute_probabilities(self, outputs: Tensor) -> Tensor:
        """Return (row, class) probabilities."""
        if self.code is None or self.vote_on == "classes":
            return aggregate_votes(self.compute_member_probabilities(outputs), self.voting)
        sides = aggregate_votes(torch.stack([outputs, -outputs], -1).sigmoid(), self.voting)
        log_sides = sides.clamp_min(1e-30).log()
        return self.compute_member_probabilities(log_sides[..., 0] - log_sides[..., 1])
