"""Pre-emphasis: row weights from the error and the uncertainty of a guide classifier."""

from torch import Tensor

#: The (alpha, beta) that `emphasis="auto"` compares. The first is no emphasis, and is selected in a tie.
EMPHASIS_CANDIDATES = ((1.0, 0.0), *((alpha, beta) for alpha in (0.6, 0.3, 0.1) for beta in (0.0, 0.5, 1.0)))


def compute_class_emphasis(guide: Tensor, labels: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """Return α + (1-α) [β (1-p)² + (1-β)(1-|p-q|)].

    p is the guide's probability of the true class, and q the highest of the other classes. Takes
    (member, row, class) probabilities and (member, row) labels; returns (member, row, 1).
    """
    p = guide.gather(-1, labels[..., None])
    q = guide.scatter(-1, labels[..., None], 0.0).amax(-1, keepdim=True)
    return _combine_terms((1 - p) ** 2, 1 - (p - q).abs(), alpha, beta)


def compute_dichotomy_emphasis(guide: Tensor, targets: Tensor, code: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """Return α + (1-α) [β (t-o)²/4 + (1-β)(1-o²)], for the target t = ±1 and the guide's output o.

    o is the guide's probability of the +1 classes minus that of the -1 classes, divided by their sum.
    Takes (member, row, class) probabilities; `targets` and the result are (member, row, dichotomy).
    """
    output = (guide @ code) / (guide @ code.abs()).clamp_min(1e-30)
    return _combine_terms((targets - output) ** 2 / 4, 1 - output**2, alpha, beta)


def _combine_terms(error: Tensor, uncertainty: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return alpha + (1 - alpha) * (beta * error + (1 - beta) * uncertainty)
