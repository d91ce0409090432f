"""A step size for each weight: Autostep (Mahmood, Sutton, Degris & Pilarski 2012), on the TD(0) error."""

import dataclasses
import math

import numpy as np

import valuefit as vf
from valuefit.incremental.rules import Rule


class PerWeight(Rule):
    alpha: np.ndarray
    recent: np.ndarray  # h, a trace of each weight's updates
    scale: np.ndarray  # v, which normalises δ x h
    meta_step_size: float
    forgetting: float = 1e-4

    def update(self, store, row, next_row, step):
        action, count, total = step.action, store.entries(row, step.action), 0.0
        for k in range(count):
            i, x = store.position(row, action, k), store.entry(row, action, k)
            slope = step.error * x * self.recent[i]
            self.scale[i] += self.forgetting * self.alpha[i] * x * x * (abs(slope) - self.scale[i])
            self.scale[i] = max(self.scale[i], abs(slope))
            self.alpha[i] *= math.exp(self.meta_step_size * slope / self.scale[i]) if self.scale[i] else 1.0
            total += self.alpha[i] * x * x
        for k in range(count):
            i, x = store.position(row, action, k), store.entry(row, action, k)
            self.alpha[i] /= max(total, 1.0) if x else 1.0  # never overshoot
            store.add_entry(row, action, k, self.alpha[i] * step.error * x)
            self.recent[i] += self.alpha[i] * x * (step.error - x * self.recent[i])


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Autostep(vf.TD):
    meta_step_size: float = 0.01

    def _rule(self):
        zeros = np.zeros(self._new_store().shape).ravel()
        return PerWeight(alpha=zeros + 0.1, recent=zeros.copy(), scale=zeros.copy(), meta_step_size=self.meta_step_size)


if __name__ == "__main__":
    vf.check_learner(Autostep)
    print(Autostep(seed=0).learn(vf.problems.RandomWalk(5), 40_000).state_values([0, 1, 2, 3, 4]))
