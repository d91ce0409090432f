"""Saying beforehand whether TD will converge, and to something useful."""

import math
from typing import Any

import numpy as np

from valuefit.analysis import chains
from valuefit.analysis.evidence import Census, Evidence
from valuefit.analysis.exact import LinearAnalysis
from valuefit.analysis.findings import RARE, Diagnosis
from valuefit.analysis.finite_mdp import FiniteMDP
from valuefit.analysis.spectrum import Spectrum
from valuefit.approximators.model import Model
from valuefit.core import checks
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError, unknown
from valuefit.core.transitions import Transitions
from valuefit.experience.target_policy import next_probabilities, ratios
from valuefit.features import defaults
from valuefit.linalg import matrices
from valuefit.linalg.sums import sums_of

MOST_ACTIVE = 6000
"""The most active features that can be diagnosed: eigenvalues take time that grows as the cube."""
_FEWEST_ROWS = 30
_STANDARD_ERRORS = 3.0


def diagnose(
    source: Any,
    features: Any = None,
    *,
    discount: float | None = None,
    trace_decay: float | None = None,
    target_policy: Any = None,
    of: str | None = None,
    distribution: Any = None,
    behavior: Any = None,
    policy: Any = None,
) -> Diagnosis:
    """Whether linear TD(λ) is stable on `Transitions` or in a `FiniteMDP`, and what to use if not.

    `features` may be a matrix with a row for each state, or a learned linear model, which brings its own settings:
    a controller is judged at its greedy policy. `target_policy`, or `policy`, is the one evaluated. In a model,
    states are sampled by `distribution`, or as the `behavior` policy visits them, or else on-policy.
    """
    if policy is not None and target_policy is not None:
        raise InputError("policy and target_policy mean the same. Give one.")
    given = {"discount": discount, "trace_decay": trace_decay, "of": of}
    given["policy"] = target_policy if policy is None else policy
    settings: dict[str, Any] = dict.fromkeys(given) | {"features": features, "trace_decay": 0.0, "of": "states"}
    if isinstance(features, Model):
        settings = settings_of(features)
        source = source.recoded(features.states_, features.actions_) if isinstance(source, Transitions) else source
    settings |= {name: value for name, value in given.items() if value is not None}
    if isinstance(source, FiniteMDP):
        return of_model(source.analyze(distribution=distribution, behavior=behavior, **settings), settings["of"])
    if not isinstance(source, Transitions):
        raise InputError(
            f"diagnose takes vf.Transitions or a vf.FiniteMDP, not a {type(source).__name__}. "
            "For a simulator, record some with vf.collect."
        )
    if distribution is not None or behavior is not None:
        raise InputError("distribution and behavior are for a FiniteMDP. Transitions were sampled already.")
    return of_data(evidence_in(source, **settings))


def settings_of(model: Any) -> dict[str, Any]:
    """The arguments of `evidence_in` that describe what a model has been learning."""
    model._check_learned()
    if not getattr(model, "features_", None):
        raise InputError(f"Only linear features can be diagnosed, and this {type(model).__name__} has none.")
    return {
        "features": model.features_,
        "discount": getattr(model, "discount_", getattr(model, "discount", None)),
        "trace_decay": getattr(model, "trace_decay_", getattr(model, "trace_decay", None)) or 0.0,
        "of": "states" if model.actions_ is None else "actions",
        "policy": getattr(model, "target_policy", None if model.actions_ is None else model),
    }


def evidence_in(data: Transitions, features: Any, discount: Any, trace_decay: Any, of: str, policy: Any) -> Evidence:
    if discount is None:
        raise InputError("diagnose needs discount=: it is part of the question.")
    discount, trace_decay = checks.number("discount", discount, 0, 1), checks.number("trace_decay", trace_decay, 0, 1)
    if of not in ("states", "actions"):
        raise unknown("value for of", of, ("states", "actions"))
    if not len(data) or (of == "actions" and data.coded.action is None):
        raise InputError("diagnose needs at least one transition, and with of='actions' the action in each.")
    features = (
        defaults.for_incremental(data.states, data.coded.state)
        if features is None
        else defaults.features_or_table(features)
    )
    if not features.linear:
        raise InputError("Only linear features can be diagnosed.")
    features = defaults.fitted(features, data.states, data.coded.state, data.actions if of == "actions" else None)
    features.check(data.coded.state)
    features.check(data.coded.next_state, unused=data.terminated)
    ratio, probabilities = data.ratio, None
    if policy is not None:
        ratio = ratios(policy, data, required=of == "states")
        probabilities = next_probabilities(policy, data) if of == "actions" else None
    elif of == "actions":
        data, probabilities = _followed(data)
        ratio = data.ratio
    return Evidence(data, features, discount, trace_decay, ratio, probabilities)


def _followed(data: Transitions) -> tuple[Transitions, Floats]:
    """The rows whose next action is known, and that action as a row of probabilities."""
    assert data.coded.action is not None and data.actions is not None
    probabilities, following, known = np.zeros((len(data), len(data.actions))), data.coded.next_action, slice(None)
    if following is None or data.ratio is not None:
        following, known = np.roll(data.coded.action, -1), data.terminated | ~data.ends()  # type: ignore[assignment]
    probabilities[np.arange(len(data)), following] = 1.0 if data.ratio is None else np.roll(data.ratio, -1)
    if not len(data := data[known]):
        raise InputError("No row shows the action that came next. Give next_action, or a target_policy.")
    return data, probabilities[known]


def of_data(evidence: Evidence, most_active: int = MOST_ACTIVE) -> Diagnosis:
    data, features, ratio, rows = evidence.data, evidence.features, evidence.ratio, len(evidence.data)
    census = evidence.census()
    active = _active(census, most_active)
    sums = sums_of(data, features, evidence.discount, evidence.trace_decay, ratio, evidence.next_probabilities)
    c = sums.c
    if ratio is not None and evidence.next_probabilities is None and not ratio.all():
        c = sums_of(data[ratio > 0], features, 0.0).c  # a row of ratio 0 moves no weight
    spectrum = Spectrum(*(matrices.dense(each[active][:, active]) / rows for each in (sums.a[0], c)))

    left, right = (np.zeros((len(census.visits), len(spectrum.watched)), dtype=complex) for _ in range(2))
    left[active], right[active] = spectrum.left, spectrum.right
    errors = evidence.standard_errors(left, right)
    clear = abs(spectrum.watched.real) >= _STANDARD_ERRORS * errors
    ends = data.ends()
    cut = (ends & ~data.terminated)[:-1].sum()
    on_policy = (ratio is None or bool(np.allclose(ratio, 1))) and cut <= (1 - evidence.discount) * rows / 2
    # On whole trajectories of the policy, and with a table, TD is stable whatever more data would show.
    assured = on_policy or features.tabular
    settled = (assured or clear.all()) if spectrum.growth < 0 else (clear & (spectrum.watched.real > 0)).any()
    endless = spectrum.growth == 0 and evidence.discount == 1
    longest = np.diff(np.flatnonzero(ends), prepend=-1).max() if on_policy else rows / max(data.terminated.sum(), 1)
    return _diagnosis(
        spectrum, census, evidence.discount, evidence.trace_decay, float(longest),
        conclusive=bool(rows >= _FEWEST_ROWS and (settled or endless)),
        standard_error=float(errors[0]),
        rarely_active=np.flatnonzero((census.visits > 0) & (census.visits < RARE)),
        of="states" if evidence.next_probabilities is None else "actions",
        rows=rows,
        on_policy=bool(on_policy),
        **_ratio_figures(evidence),
    )  # fmt: skip


def _ratio_figures(evidence: Evidence) -> dict[str, float]:
    ratio = evidence.ratio
    if ratio is None or not ratio.any() or (evidence.next_probabilities is not None and not evidence.trace_decay):
        return {}
    return {"largest_ratio": float(ratio.max()), "effective_rows": float(ratio.sum() ** 2 / (ratio @ ratio))}


def of_model(exact: LinearAnalysis, of: str) -> Diagnosis:
    sampled, norms = exact.distribution > 0, (exact.phi**2).sum(axis=1)
    largest = np.ones(len(norms)) if exact.ratios is None else exact.ratios.max(axis=1)
    reached = (exact.distribution @ exact.transitions) > 0
    census = Census(
        *(np.count_nonzero(exact.phi[each], axis=0) for each in (sampled, reached)), (largest * norms)[sampled].max()
    )  # type: ignore[call-arg]
    # Traces carry only sampled features, so the same ones are active at any λ.
    active = np.ix_(*[_active(census, MOST_ACTIVE)] * 2)
    longest = chains.accumulate(exact.discount * exact.transitions, np.ones(len(norms))).max()
    return _diagnosis(
        Spectrum(exact.a[active], exact.c[active]), census, exact.discount, exact.trace_decay, longest,
        conclusive=True,
        standard_error=None,
        rarely_active=np.zeros(0, dtype=np.int64),
        of=of,
        on_policy=bool((exact.distribution @ exact.transitions <= exact.distribution + 1e-12).all()),
        largest_ratio=None if exact.ratios is None else float(largest.max()),
        value_error=math.sqrt(exact.value_error(exact.fixed_point())),
        best_value_error=math.sqrt(exact.value_error(exact.best_fit())),
    )  # fmt: skip


def _active(census: Census, most: int) -> Any:
    active = np.flatnonzero(census.visits)
    if not len(active):
        raise InputError("Every feature is 0 wherever the data has weight, so there is nothing to learn or diagnose.")
    if len(active) > most:
        raise InputError(
            f"{len(active):,} features are active, past the limit of {most:,} for a diagnosis. "
            "Give fewer as features, such as Tiles(4, 4) or Radial(4)."
        )
    return active


def _diagnosis(
    spectrum: Spectrum, census: Census, discount: float, trace_decay: float, longest: float, **findings: Any
) -> Diagnosis:
    """`longest` is the length of an episode, which stands for the horizon at discount 1."""
    horizon = 1 / (1 - discount) if discount < 1 else longest
    memory = 1 / (1 - discount * trace_decay) if discount * trace_decay < 1 else longest
    safe = min(spectrum.step_size_limit / 2, 1 / (memory * census.largest_norm))
    eigenvalues = np.sort(np.append(spectrum.eigenvalues, np.zeros(len(census.visits) - spectrum.rank)))[::-1]
    return Diagnosis(
        stable=spectrum.growth < 0,
        eigenvalue=spectrum.growth,
        eigenvalues=eigenvalues if eigenvalues.imag.any() else eigenvalues.real,
        step_size_limit=spectrum.step_size_limit,
        safe_step_size=float(safe) if spectrum.growth < 0 else None,
        size=len(census.visits),
        rank=int(spectrum.rank),
        condition=spectrum.condition,
        never_active=np.flatnonzero(census.visits == 0),
        bootstrapped_only=np.flatnonzero((census.visits == 0) & (census.arrivals > 0)),
        sensitivity=spectrum.sensitivity,
        on_policy_sensitivity=max(float(horizon / memory), 1.0),
        **findings,
    )
