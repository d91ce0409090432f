"""What linear features can do for a policy in a known model."""

import functools
from typing import Any

import numpy as np

from valuefit.analysis import chains, outcomes
from valuefit.core import checks
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError, unknown
from valuefit.features.defaults import features_or_table, fitted
from valuefit.features.lookup import Lookup
from valuefit.features.one_hot import OneHot
from valuefit.linalg import matrices
from valuefit.linalg.solver import Solver

_GRADIENT_METHODS = ("tdc", "gtd2", "tdrc")
_METHODS = ("td", *_GRADIENT_METHODS, "emphatic", "residual", "monte-carlo")


class LinearAnalysis:
    """Made by `FiniteMDP.analyze`. With a row of `phi` for each state, or for Q each pair, weighed by `distribution`:

    `a` = Φᵀ D (I − γλP)⁻¹ (I − γP) Φ, `b` = Φᵀ D (I − γλP)⁻¹ r, and `c` = Φᵀ D Φ.

    Errors are mean squares under D. Each takes one vector of weights, or a row for each of many.
    """

    def __init__(
        self, mdp: Any, features: Any, policy: Any, distribution: Any, behavior: Any, discount: float | None,
        trace_decay: float, of: str,
    ) -> None:  # fmt: skip
        if of not in ("states", "actions"):
            raise unknown("value for of", of, ("states", "actions"))
        self.discount, self.trace_decay = (
            mdp.settled_discount(discount),
            checks.number("trace_decay", trace_decay, 0, 1),
        )
        self.phi = _feature_matrix(mdp, features, of)
        (moves, rewards), paid, choices = mdp.pair_model(), mdp.pair_model(paying=True)[0], mdp.choices(policy)
        if self.discount == 1:
            mdp.state_values(policy, 1.0)  # refuses a policy that loops
        sampler = policy if behavior is None else behavior
        if of == "actions" and np.ndim(distribution) == 2:
            self.distribution = outcomes.distribution("distribution", distribution, rewards.shape).ravel()
        else:
            self.distribution = mdp.sampling(distribution, sampler)
            if of == "actions":
                self.distribution = self.distribution @ mdp.choices(sampler)
        self.ratios = _ratios(mdp, policy, behavior, self.distribution > 0) if of == "states" else None
        if of == "states":
            self._moves, self._paid, self.rewards = choices @ moves, choices @ paid, choices @ rewards.ravel()
            self.transitions, self._landing = self._moves, self.phi
        else:
            self._moves, self._paid, self.rewards = moves, paid, rewards.ravel()
            self.transitions, self._landing = moves @ choices, choices @ self.phi
        self._change = self.phi - self.discount * (self._moves @ self._landing)
        self.c = self.phi.T @ (self.distribution[:, None] * self.phi)
        self.a, self.b = self._traced(self.distribution)

    def _traced(self, emphasis: Floats) -> tuple[Floats, Floats]:
        decay = self.discount * self.trace_decay * self.transitions.T
        trace = chains.accumulate(decay, emphasis[:, None] * self.phi)
        return trace.T @ self._change, trace.T @ self.rewards

    @functools.cached_property
    def true_values(self) -> Floats:
        return chains.accumulate(self.discount * self.transitions, self.rewards)

    def system(self, method: str = "td") -> tuple[Floats, Floats]:
        """The A and b of the equation A w = b that a method solves. The gradient methods solve TD's."""
        if method not in _METHODS:
            raise unknown("method", method, _METHODS)
        weight, discount = self.distribution, self.discount
        if method == "monte-carlo":
            return self.c, self.phi.T @ (weight * self.true_values)
        if method == "emphatic":
            follow_on = chains.accumulate(discount * self.transitions.T, weight)
            return self._traced(self.trace_decay * weight + (1 - self.trace_decay) * follow_on)
        if method == "residual":
            landing, crossed = self._landing, self.phi.T @ (weight[:, None] * self._change)
            a = crossed + crossed.T - self.c + discount**2 * landing.T @ ((weight @ self._moves)[:, None] * landing)
            return a, self.phi.T @ (weight * self.rewards) - discount * landing.T @ (weight @ self._paid)
        return self.a, self.b

    def _inverse(self, matrix: Floats) -> Floats:
        """The pseudo-inverse with each feature at unit root mean square, so that units do not decide the rank."""
        return Solver(matrix, self.c.diagonal())(np.eye(len(matrix)))

    def fixed_point(self, method: str = "td") -> Floats:
        """The weights at which a method's expected update vanishes, whether or not it would reach them.

        `method` is td, tdc, gtd2, tdrc, emphatic, residual or monte-carlo.
        """
        a, b = self.system(method)
        return self._inverse(a) @ b

    def best_fit(self) -> Floats:
        """The weights of least value error."""
        return self.fixed_point("monte-carlo")

    def projection(self) -> Floats:
        """Π = Φ C⁺ Φᵀ D, which takes any values to the nearest that the features can give."""
        checks.fits_in_memory("The projection matrix", len(self.phi) ** 2, "Use project(values).")
        return self.phi @ self._inverse(self.c) @ (self.phi.T * self.distribution)

    def project(self, values: Any) -> Floats:
        """Π · values"""
        values = self._rows("values", values, len(self.phi))
        return (values * self.distribution) @ self.phi @ self._inverse(self.c) @ self.phi.T

    def _rows(self, name: str, given: Any, size: int) -> Floats:
        array = np.atleast_1d(checks.finite(name, given))
        if array.shape[-1] != size and array.size != size:
            raise InputError(f"{name} must have {size} numbers, not shape {array.shape}.")
        return array if array.shape[-1] == size else array.ravel()

    def _weights(self, weights: Any) -> Floats:
        return self._rows("weights", weights, len(self.c))

    def values(self, weights: Any) -> Floats:
        """Φ w"""
        return self._weights(weights) @ self.phi.T

    def bellman_residual(self, weights: Any) -> Floats:
        """r + γPΦw − Φw, for each state."""
        return self.rewards - self._weights(weights) @ self._change.T

    def value_error(self, weights: Any) -> Any:
        return (self.values(weights) - self.true_values) ** 2 @ self.distribution

    def bellman_error(self, weights: Any) -> Any:
        return self.bellman_residual(weights) ** 2 @ self.distribution

    def projected_bellman_error(self, weights: Any) -> Any:
        """(b − Aw)ᵀ C⁺ (b − Aw)"""
        update = self.b - self._weights(weights) @ self.a.T
        return np.maximum((update @ self._inverse(self.c) * update).sum(axis=-1), 0.0)

    def path(
        self, weights: Any, step_size: float, steps: int, method: str = "td", helper_step_size: float | None = None
    ) -> Floats:
        """The weights after 0 to `steps` expected updates, a row for each. It stops early rather than overflow."""
        (a, b), start = self.system(method), self._weights(weights).ravel()
        alpha, size = checks.positive("step_size", step_size), len(self.c)
        change, push = -alpha * a, alpha * b
        if method in _GRADIENT_METHODS:
            beta = alpha * (1 if method == "tdrc" else 10) if helper_step_size is None else helper_step_size
            beta, own = checks.positive("helper_step_size", beta), float(method != "gtd2")
            shrink = self.c + (method == "tdrc") * np.eye(size)
            change = np.block([[own * change, alpha * (a.T - own * self.c)], [-beta * a, -beta * shrink]])
            push, start = np.append(own * push, beta * b), np.append(start, np.zeros(size))
        checks.fits_in_memory("The path", checks.whole("steps", steps, low=0) * len(start), "Ask for fewer steps.")
        path = np.empty((int(steps) + 1, len(start)))
        path[0] = start
        for step in range(1, len(path)):
            path[step] = path[step - 1] + change @ path[step - 1] + push
            if abs(path[step]).max() > 1e100:
                return path[: step + 1, :size]
        return path[:, :size]


def _feature_matrix(mdp: Any, features: Any, of: str) -> Floats:
    count, actions = mdp.allowed.shape if of == "actions" else (len(mdp.start), 1)
    features = OneHot() if features is None else features_or_table(features)
    if isinstance(features, Lookup) and np.shape(features.table)[:1] != (count,):
        raise InputError(
            f"The features have shape {np.shape(features.table)}, but need a row for each of {count} states."
        )
    states = np.arange(count, dtype=np.float64)[:, None]
    features = fitted(features, mdp.states, states, mdp.actions if of == "actions" else None)
    size = matrices.weight_count(features)
    checks.fits_in_memory(
        "The matrix of features", max(count * actions, size) * size, "Use fewer, or sample the model."
    )
    if features.joint:
        return features.matrix(states, mdp.allowed)[0].reshape(-1, size)
    action = np.tile(np.arange(actions), count) if of == "actions" else None
    return matrices.dense(matrices.taken(features, states.repeat(actions, axis=0), action))


def _ratios(mdp: Any, policy: Any, behavior: Any, sampled: Any) -> Any:
    """π / b as (states, actions), and 0 in states that are not sampled. None with no behaviour policy."""
    if behavior is None:
        return None
    wanted, taken = mdp.policy_table(policy) * (sampled & ~mdp.terminal)[:, None], mdp.policy_table(behavior)
    if (missing := np.argwhere((wanted > 0) & (taken == 0))).size:
        raise InputError(
            f"The behavior probability is 0 for action {missing[0][1]} in state {missing[0][0]}, which the policy "
            "takes. No ratio can make up for an action that is never tried."
        )
    return wanted / np.where(taken > 0, taken, 1.0)
