"""Kolter's example: off-policy, TD's fixed point can exist, be found, and be arbitrarily wrong."""

import numpy as np
from scipy import optimize

from valuefit.analysis.counterexamples import kolter
from valuefit.analysis.diagnosis import diagnose
from valuefit.batch.least_squares import LSTD
from valuefit.core.random import derive
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.features.lookup import Lookup

_REFERENCE = {0.5: 0.9984, 0.7: 1.311, 0.71: 3.676}
_POLE = 0.7114


def run(seed: int, quick: bool) -> Reproduction:
    mdp, features, *_ = kolter()
    count = 20_000 if quick else 100_000

    def exact(share: float) -> float:
        return mdp.analyze(features, distribution=[share, 1 - share]).fixed_point().item()

    def sampled(share: float, stream: int) -> tuple[float, bool]:
        data = mdp.sample(count, [share, 1 - share], seed=derive(seed, stream))
        found = diagnose(data, features, discount=mdp.discount)
        return LSTD(Lookup(features), discount=mdp.discount).fit(data).weights_.item(), found.sensitive

    rows = []
    for stream, (share, reference) in enumerate(_REFERENCE.items()):
        answer, warns = sampled(share, stream)
        rows.append(
            {
                "quantity": f"fixed point at p = {share}",
                "ours": exact(share),
                "reference": reference,
                f"LSTD on {count:,} rows": answer,
                "diagnose warns": "yes" if warns else "no",
            }
        )
    pole = optimize.brentq(lambda share: mdp.analyze(features, distribution=[share, 1 - share]).a.item(), 0.5, 0.9)
    rows.append(dict.fromkeys(rows[0]) | {"quantity": "the pole", "ours": pole, "reference": _POLE})

    figure, axes = new_figure(panel=(7.0, 4.4))
    for side in (-1, 1):
        shares = pole + side * np.geomspace(5e-4, 0.21, 40)
        axes.plot(shares, [exact(share) for share in shares], "C0", label="fixed point" if side < 0 else None)
    shares = np.linspace(0.52, 0.9, 20 if quick else 39)
    answers, warned = map(np.array, zip(*(sampled(share, 10 + i) for i, share in enumerate(shares)), strict=True))
    axes.plot(shares[~warned], answers[~warned], "k.", label="LSTD on a sample")
    axes.plot(shares[warned], answers[warned], "C3x", label="the same, where diagnose warns of the pole")
    axes.axhline(mdp.analyze(features).best_fit().item(), color="grey", linestyle=":", label="best fit")
    axes.axvspan(pole, 0.92, color="red", alpha=0.07, label="TD diverges")
    axes.set(xlabel="p, the share of state 1 in the sample", ylabel="w", xlim=(0.5, 0.92), ylim=(-1.5, 4.2))
    axes.legend(loc="upper left", fontsize="small")
    notes = ["At p = 0.71:", *str(diagnose(mdp, features, distribution=[0.71, 0.29])).splitlines()[:3]]
    return Reproduction("Kolter's example", rows, {"kolter": figure}, notes)
