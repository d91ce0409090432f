"""One round of fitted iteration: targets from the last round's values, and a regression on them."""

from typing import Any

import numpy as np

from valuefit.approximators.regression.refitters import refitter
from valuefit.core.arrays import Floats
from valuefit.core.random import derive
from valuefit.core.states import is_sparse
from valuefit.core.transitions import Transitions


class Regressions:
    """The regressions of one round: one for each action that has data, or one for all with joint features."""

    def __init__(self, model: Any, regressor: Any, data: Transitions) -> None:
        coded, features, count = data.coded, model.features_, len(model.usable_)
        self.reward, self.discount, self.usable = data.reward, model.discount_, model.usable_
        self.joint = features is not None and features.joint
        # With every row terminated there is nothing to read, but a regressor wants a query all the same.
        self.going = np.flatnonzero(~data.terminated)
        following = coded.next_state[self.going] if len(self.going) else coded.state[:1]
        masks = None if data.next_allowed is None or not len(self.going) else data.next_allowed[self.going]
        self.query: Any = slice(len(self.going))
        if len(self.going) and not (self.joint or is_sparse(following)):
            following, self.query = np.unique(following, axis=0, return_inverse=True)
            self.query = self.query.ravel()
        inputs = model._inputs(coded.state, data.allowed)[0]
        self.queries, masks = model._inputs(following, masks)
        self.open = None
        if model.actions_ is not None and masks is not None and len(self.going):
            self.open = masks[:, self.usable]
        self.rows: list[Any] = [slice(None)]
        if self.joint:
            inputs, self.queries = inputs[np.arange(len(data)), coded.action], self.queries.reshape(-1, inputs.shape[2])
        elif model.actions_ is not None:
            self.rows = [np.flatnonzero(coded.action == action) for action in np.flatnonzero(self.usable)]
        weights, seed = model._row_weights(data), derive(model.seed)
        self.refitters = [refitter(regressor, inputs[rows], weights, self.queries, seed) for rows in self.rows]
        self.noisy = self.refitters[0].noisy
        self.shape = following.shape[0], count if self.joint else len(self.rows)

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
