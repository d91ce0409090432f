"""A new target: Double Q-learning (Sutton & Barto, section 6.7).

The learner's own weights are the mean of Q₁ and Q₂, which is what it acts by. The target keeps half their difference.
An update moves both by α, and so one of Q₁ and Q₂ by 2α.
"""

import valuefit as vf
from valuefit.core.random import Random, derive
from valuefit.incremental.targets import Target


class Double(Target):
    difference: object
    random: Random
    side: float

    def value(self, store, row, step):
        self.side = 1.0 if self.random.random() < 0.5 else -1.0  # Q₁ or Q₂ is to learn
        return store.value(row, step.action) + self.side * self.difference.value(row, step.action)

    def next_value(self, next_row, step):
        """The one that learns picks the action, and the other values it."""
        highest, value = -1e300, 0.0
        for action in range(next_row.actions):
            mean, half = step.next_values[action], self.side * self.difference.value(next_row, action)
            if next_row.allows(action) and mean + half > highest:
                highest, value = mean + half, mean - half
        return value

    def update(self, row, step):
        self.difference.add(row, step.action, self.side * step.step_size * step.error)


class DoubleQ(vf.QLearning):
    traces, only_decay = ("accumulating",), (0.0, "QLearning")

    def _target(self):
        return Double(difference=self._new_store(), random=Random(counter=derive(self.seed, 100)))


if __name__ == "__main__":
    vf.check_learner(DoubleQ)
    print(
        vf.evaluate(DoubleQ(seed=0).learn(vf.problems.ChainWalk(horizon=50), 40_000), vf.problems.ChainWalk(horizon=50))
    )
