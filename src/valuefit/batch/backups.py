"""One round of fitted iteration: targets from the last round's values, and a regression on them."""

from typing import Any

import numpy as np

from valuefit.approximators.regression.refitters import refitter
from valuefit.core.arrays import Flags, Floats, Matrix
from valuefit.core.states import is_sparse
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features


def regressor_inputs(features: Features | None, rows: Matrix, allowed: Flags | None) -> tuple[Matrix, Flags | None]:
    return (rows, allowed) if features is None else features.matrix(rows, allowed)


class Backup:
    """The regressions of one round: one for each action that has data, or one for all with joint features."""

    def __init__(
        self, data: Transitions, features: Features | None, usable: Flags | None, discount: float, regressor: Any,
        weights: Floats | None, seed: int,
    ) -> None:  # fmt: skip
        """`usable` flags the actions that have data, and is None for V. `weights` weigh the rows."""
        coded, self.reward, self.discount = data.coded, data.reward, discount
        self.joint = features is not None and features.joint
        # With every row terminated there is nothing to read, but a regressor wants a query all the same.
        self.going = np.flatnonzero(~data.terminated)
        following = coded.next_state[self.going] if len(self.going) else coded.state[:1]
        masks = None if data.next_allowed is None or not len(self.going) else data.next_allowed[self.going]
        self.query: Any = slice(len(self.going))
        if len(self.going) and not (self.joint or is_sparse(following)):
            following, self.query = np.unique(following, axis=0, return_inverse=True)
            self.query = self.query.ravel()
        inputs = regressor_inputs(features, coded.state, data.allowed)[0]
        self.queries, masks = regressor_inputs(features, following, masks)
        self.open = None
        if usable is not None and masks is not None and len(self.going):
            self.open = masks[:, usable]
        self.rows: list[Any] = [slice(None)]
        if self.joint:
            inputs, self.queries = inputs[np.arange(len(data)), coded.action], self.queries.reshape(-1, inputs.shape[2])
        elif usable is not None:
            self.rows = [np.flatnonzero(coded.action == action) for action in np.flatnonzero(usable)]
        self.refitters = [refitter(regressor, inputs[rows], weights, self.queries, seed) for rows in self.rows]
        self.noisy = self.refitters[0].noisy
        self.shape = following.shape[0], features.actions_ if features and self.joint else len(self.rows)

    def targets(self, values: Floats) -> Floats:
        if self.open is None:
            best = values.max(axis=1)[self.query]
        else:
            # Where no allowed action has data, the worst of the others stands in.
            each = values[self.query]
            best = np.where(self.open, each, each.min(axis=1, keepdims=True)).max(axis=1)
        targets = self.reward.copy()
        targets[self.going] += self.discount * best
        return targets

    def after(self, values: Floats) -> Floats:
        """The values at the next states, one round on."""
        targets = self.targets(values)
        fits = [each.refit(targets[rows]) for each, rows in zip(self.refitters, self.rows, strict=True)]
        return fits[0].reshape(self.shape) if self.joint else np.array(fits).T
