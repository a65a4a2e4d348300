"""A model's state as plain numbers, for metrics, summaries and reports."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class BmpmStatus:
    """The BMPM voter's worst-case accuracies, its frontier, and counts of its solves."""

    alpha: float
    beta: float
    solves: int
    failures: int
    """Solves that found no hyperplane, or could not reach beta0."""
    solve_seconds: float
    frontier: list[list[float]]
    """Alphas, then betas."""


@dataclass(frozen=True)
class CostingStatus:
    """The costing voter's counts of offered and accepted examples, and its members' ages."""

    offered: float
    accepted: float
    member_ages: list[int]
    """In accepted lessons, oldest first."""


@dataclass(frozen=True)
class ModelStatus:
    """What a model has learned. With tags or classes, it tells nothing of single voters."""

    lessons: list[int]
    """Applied, by label. Those of classes count as 0s."""
    drifts: int
    z: float = 0.0
    base_rate: float = 0.5
    blend_weights: dict[str, float] = field(default_factory=dict)
    bmpm: BmpmStatus | None = None
    costing: CostingStatus | None = None
