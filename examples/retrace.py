"""A new trace: Retrace(λ) (Munos, Stepleton, Harutyunyan & Bellemare 2016).

It learns a target policy's Q from another's data. The trace decays by γλ min(1, ρ), so it cannot blow up as ratios do.
"""

import dataclasses

import valuefit as vf
from valuefit.incremental.rules import Accumulating


class Truncated(Accumulating):
    def decay(self, step):
        return step.carry * step.trace_decay * min(1.0, step.ratio)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Retrace(vf.TD):
    of: str = "actions"
    trace_decay: float = 0.9

    def _rule(self):
        return Truncated()


if __name__ == "__main__":
    vf.check_learner(Retrace(target_policy=[0.1, 0.2, 0.7]))
    data = vf.collect(vf.problems.ChainWalk(5, goals=[5]), steps=40_000, seed=0)
    print(Retrace(discount=0.9, target_policy=[0.1, 0.9]).fit(data).action_values([1, 3, 5]))
