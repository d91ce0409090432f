"""Choosing a candidate by its value on episodes that it was not fitted to."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.advice.candidates import Candidate
from valuefit.advice.learning import Learner, choices
from valuefit.core.errors import DivergenceError
from valuefit.core.transitions import Transitions
from valuefit.evaluation.fitted import Evaluator
from valuefit.evaluation.sample import Sample
from valuefit.evaluation.scores import Score

_FOLDS, _MOST_ROWS = 3, 150_000
_ENOUGH_ROWS = 15_000
"""Once so many rows have been held out, the other folds are left alone."""
_MARGIN = 2.0
"""A candidate displaces the default only if it leads by this many standard errors."""


@dataclasses.dataclass(frozen=True)
class Trial:
    """A candidate's held-out `lead` over the default, with its standard `error`. NaN if it was not compared."""

    candidate: Candidate
    lead: float = math.nan
    error: float = math.nan

    def as_dict(self) -> dict[str, Any]:
        named = {"method": str(self.candidate), "approximator": self.candidate.approximator}
        return named | {"lead": self.lead, "error": self.error}


def tried(
    candidates: list[Candidate], sample: Sample, data: Transitions, seed: int, step: Callable[[float, str], None]
) -> list[Trial]:
    """Cross-validate over the sample's units. Candidates share each fold, so their differences are precise."""
    units = np.random.default_rng(seed).permutation(sample.units)
    if len(units) < 2 * _FOLDS:
        return [Trial(each) for each in candidates]
    units = units[: max(len(units) * _MOST_ROWS // len(sample), 2 * _FOLDS)]
    if sample.blocked:  # one first state would hide most of a policy's choices
        first = np.append(True, np.diff(sample.unit) != 0)
        sample = dataclasses.replace(sample, starts=sample.here[first], start_unit=sample.unit[first], blocked=False)
    folds = min(_FOLDS, math.ceil(_ENOUGH_ROWS * _FOLDS / len(sample)))
    leads = np.full((folds, len(candidates), 2), np.nan)
    for fold in range(folds):
        held = np.arange(len(units)) % _FOLDS == fold
        learner, test = Learner(sample.only(units[~held]), data, seed), sample.only(units[held])
        evaluator, default = Evaluator(test, learner.evaluator.relevance), None
        for place, candidate in enumerate(candidates):
            if fold and place and not np.nansum(leads[:, place, 0]) > 0 and np.isfinite(leads[0, 0, 0]):
                continue  # it is behind, and could hardly come to lead by the margin
            step((fold + place / len(candidates)) / folds, f"trying {candidate}")
            try:
                score = Score.of(test, evaluator.solve(choices(learner.fit(candidate), test)))
            except DivergenceError:
                continue
            default = default or score
            lead = score - default
            # A challenger pays for what it guesses at, and wins nothing where either cannot be judged.
            size = min(lead.value, 0.0) if lead.doubt else lead.value - max(score.slack - default.slack, 0.0)
            leads[fold, place] = size, lead.variance()
    trials = []
    for place, candidate in enumerate(candidates):
        sizes, variances = leads[np.isfinite(leads[:, place, 0]), place].T
        found = (sizes.mean(), math.sqrt(variances.sum()) / len(sizes) * (place > 0)) if len(sizes) else ()
        trials.append(Trial(candidate, *map(float, found)))
    return trials


def best(trials: list[Trial]) -> Candidate:
    """The one whose lead is surest, which is the default unless another's is clear."""
    sound = [each for each in trials if not math.isnan(each.lead)] or trials[:1]
    return max(sound, key=lambda each: each.lead - _MARGIN * each.error).candidate
