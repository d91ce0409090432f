"""Rules that stay stable off-policy: gradient TD, emphatic TD and the residual gradient."""

import math

from valuefit.approximators.stores.store import Store
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row
from valuefit.incremental.rules import Accumulating, Rule
from valuefit.incremental.step import Step

_GOLDEN = (math.sqrt(5.0) - 1.0) / 2.0
_WATCHED_CLOSELY = 10_000
_FORGETTING = 4.0
"""The running means dwell on about the last quarter of their samples."""
_MARGIN = 4.0


class Pace(Part):
    """Finds a ratio η = β / α at which TDC is stable, and no larger, as TDC is the more like TD the smaller η is.

    With e the error in w, the expected update changes ‖e − h/η‖² + ‖h‖²/η at the rate −2α (hᵀCh + hᵀAh / η).
    So it is enough that η exceeds −hᵀAh / hᵀCh along the h that occurs, and both have unbiased samples.
    η only rises, to a margin above what is needed less one standard error, so it ends constant.
    """

    remembered = ("ratio", "largest_reward", "watching", "gain", "variance", "mass", "count", "phase")
    ratio: float
    allowance: float
    """η stays as it is until a value has passed this many times the largest reward."""
    largest_reward: float
    watching: bool
    gain: float
    """A running mean of −hᵀAh."""
    variance: float
    """Of that mean."""
    mass: float
    """A running mean of hᵀCh."""
    count: float
    phase: float

    def due(self, step: Step) -> bool:
        """Whether to take a sample: every step at first, then a quarter of them, in a pattern with no period."""
        if not self.watching:
            self.largest_reward = max(self.largest_reward, abs(step.reward))
            self.watching = abs(step.value) > self.allowance * self.largest_reward
            return False
        self.phase += _GOLDEN - (self.phase >= 1.0 - _GOLDEN)
        return self.phase < 0.25 or self.count < _WATCHED_CLOSELY

    def note(self, gain: float, mass: float) -> None:
        self.count += 1.0
        share = min(_FORGETTING / self.count, 1.0)
        self.gain += share * (gain - self.gain)
        self.mass += share * (mass - self.mass)
        self.variance = (1.0 - share) ** 2 * self.variance + (share * gain) ** 2
        if self.gain > 0.0 and self.mass > 0.0:
            self.ratio = max(self.ratio, _MARGIN * (self.gain - math.sqrt(self.variance)) / self.mass)


class Gradient(Rule):
    """Descends the projected Bellman error, with helper weights h (Sutton et al. 2009; Maei 2011).

    Each variant's update of w has the correction −α γ' (1 − λ')(z·h) x'. Its part γ' λ' (z·h) x' stands for the
    trace's going on into the next step, so λ' is 0 at a cut. For Q, whether it goes on depends on the next action, so
    that part is `carried` to the next step, when it is known. If v is not linear, α (ρδ − h·x) ∇²v h is taken from w
    as well (Maei et al. 2009).
    """

    remembered = ("largest_norm", "advanced", "pace")
    of_states: bool
    helper_step_size: float
    helper_ratio: float
    """If not 0, β is this many times α, short of overshooting at the largest ‖x‖² so far."""
    largest_norm: float
    paced: bool
    """Whether `pace` sets that ratio instead. Past 1 it lowers α, so that neither step is too large."""
    pace: Pace
    advanced: float
    """The last step's α γ' λ (z·h), to take back if the trace stops there."""

    def update_weights(self, store: Store, row: Row, step: Step, alpha: float, estimate: float, carried: float) -> None:
        """The variant's own term, and α `carried` x. `estimate` is h·x."""
        raise NotImplementedError

    def update_helper(self, store: Store, row: Row, step: Step, beta: float, estimate: float) -> None:
        """h += β (δ z − (h·x) x) (Sutton & Barto, section 11.7)"""
        if step.trace_decay == 0.0:
            store.add_helper(row, step.action, beta * (step.error * step.weight - estimate))
        else:
            store.add_helper(row, step.action, -beta * estimate)
            store.helper_follow_trace(beta * step.error)

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> None:
        alpha, beta = self._step_sizes(row, step.step_size)
        estimate = store.helper_value(row, step.action)
        along = step.weight * estimate  # z·h
        if step.trace_decay != 0.0:
            store.decay_trace(step.decay)
            store.add_trace(row, step.action, step.weight)
            along = store.trace_helper()
        if self.paced and self.pace.due(step):
            self.pace.note(along * (step.discount * step.next_helper(store, next_row) - estimate), estimate * estimate)
        store.add_curvature(row, step.action, alpha * (estimate - step.error * step.weight))
        correction = alpha * step.discount * along
        self.advanced = correction * step.trace_decay if self.of_states else 0.0
        step.add_next(store, next_row, self.advanced - correction)
        self.update_weights(store, row, step, alpha, estimate, 0.0 if self.of_states else along - estimate)
        self.update_helper(store, row, step, beta, estimate)

    def _step_sizes(self, row: Row, alpha: float) -> tuple[float, float]:
        if self.paced:
            return alpha / max(self.pace.ratio, 1.0), alpha * min(self.pace.ratio, 1.0)
        if self.helper_ratio == 0.0:
            return alpha, self.helper_step_size
        self.largest_norm = max(self.largest_norm, row.norm)
        beta = self.helper_ratio * alpha
        return alpha, beta if beta * self.largest_norm <= 1.0 else max(1.0 / self.largest_norm, alpha)

    def close(self, store: Store, last_row: Row) -> None:
        if self.advanced != 0.0:
            store.add(last_row, 0, -self.advanced)
            store.commit()
            self.advanced = 0.0


class GTD2(Gradient):
    """w += α ((h·x) x − γ' (1 − λ')(z·h) x') (Sutton & Barto, section 11.7)."""

    def update_weights(self, store: Store, row: Row, step: Step, alpha: float, estimate: float, carried: float) -> None:
        store.add(row, step.action, alpha * (carried + estimate))


class TDC(Gradient):
    """w += α (δ z − γ' (1 − λ')(z·h) x') (sections 11.7 and 12.11)."""

    def update_weights(self, store: Store, row: Row, step: Step, alpha: float, estimate: float, carried: float) -> None:
        if step.trace_decay == 0.0:
            store.add(row, step.action, alpha * (step.error * step.weight))
            return
        if carried != 0.0:
            store.add(row, step.action, alpha * carried)
        store.follow_trace(alpha * step.error)


class TDRC(TDC):
    """TDC with h += β (δ z − (h·x) x − κ h) (Ghiassian et al. 2020)."""

    regularization: float
    _unregularized = Gradient.update_helper

    def update_helper(self, store: Store, row: Row, step: Step, beta: float, estimate: float) -> None:
        store.shrink_helper(max(1.0 - beta * self.regularization, 0.0))
        self._unregularized(store, row, step, beta, estimate)


class Emphatic(Accumulating):
    """TD(λ) with x weighed by M = λ + (1 − λ) F, where F = ρ_previous γ F + 1 (Sutton, Mahmood & White 2016).

    For Q, the ratio that leads into a step is that step's own.
    """

    needs_episodes = True
    remembered = ("follow_on", "previous_ratio")
    of_states: bool
    follow_on: float
    previous_ratio: float

    def prepare(self, step: Step) -> float:
        ratio = self.previous_ratio if self.of_states else step.ratio
        self.follow_on, self.previous_ratio = ratio * step.carry * self.follow_on + 1.0, step.ratio
        step.weight *= step.trace_decay + (1.0 - step.trace_decay) * self.follow_on
        return step.decay


class Residual(Rule):
    """w += α ρ δ (x − γ' x'), the full gradient of δ² / 2 (Baird 1995; Sutton & Barto, 11.23)."""

    def norm(self, row: Row, next_row: Row, step: Step) -> float:
        return step.weight * (row.norm + step.discount * step.discount * next_row.norm)

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> None:
        amount = step.step_size * step.error * step.weight
        store.add(row, step.action, amount)
        step.add_next(store, next_row, -amount * step.discount)
