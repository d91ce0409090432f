"""Rules that stay stable off-policy: gradient TD, emphatic TD and the residual gradient."""

from valuefit.approximators.store import Store
from valuefit.features.row import Row
from valuefit.incremental.rules import Backward, Rule, Step


class Gradient(Rule):
    """Descends the projected Bellman error, with h += β (δ z − (h·x) x − κ h) (Sutton et al. 2009; Maei 2011).

    TDC:  w += α (δ z − γ' (1 − λ')(z·h) x'). With κ > 0 it is TDRC (Ghiassian et al. 2020).
    GTD2: w += α ((h·x) x − γ' (1 − λ')(z·h) x').
    If v is not linear, both also take α (ρδ − h·x) ∇²v h from w (Maei et al. 2009).

    The part γ' λ' (z·h) x' stands for the trace's going on into the next step, so λ' is 0 at a cut. For Q, whether
    it goes on depends on the next action, so that part is added a step later, when it is known.
    """

    corrected: bool
    """TDC, and not GTD2."""
    of_states: bool
    regularization: float
    helper_step_size: float
    helper_ratio: float
    """If not 0, β is this many times α, short of overshooting at the largest ‖x‖² so far."""
    largest_norm: float
    advanced: float
    """The last step's α γ' λ (z·h), to take back if the trace stops there."""

    def norm(self, row: Row, next_row: Row, step: Step) -> float:
        return step.weight * max(row.norm, step.discount * next_row.norm)

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> bool:
        action, alpha, beta = step.action, step.step_size, self._beta(row, step)
        traced, error = step.trace_decay != 0.0, step.error * step.weight
        expected = store.helper_value(row, action)
        along = step.weight * expected
        if traced:
            store.decay_trace(step.decay)
            store.add_trace(row, action, step.weight)
            along = store.trace_helper()
        store.add_curvature(row, action, alpha * (expected - error))

        onward = alpha * step.discount * along
        self.advanced = onward * step.trace_decay if self.of_states else 0.0
        step.add_next(store, next_row, self.advanced - onward)
        here = 0.0 if self.of_states else along - expected
        here += expected if not self.corrected else 0.0 if traced else error
        if here != 0.0:
            store.add(row, action, alpha * here)

        if self.regularization != 0.0:
            store.shrink_helper(max(1.0 - beta * self.regularization, 0.0))
        store.add_helper(row, action, -beta * expected if traced else beta * (error - expected))
        if traced:
            store.helper_follow_trace(beta * step.error)
            if self.corrected:
                store.follow_trace(alpha * step.error)
        return True

    def _beta(self, row: Row, step: Step) -> float:
        if self.helper_ratio == 0.0:
            return self.helper_step_size
        self.largest_norm = max(self.largest_norm, row.norm)
        beta = self.helper_ratio * step.step_size
        return beta if beta * self.largest_norm <= 1.0 else max(1.0 / self.largest_norm, step.step_size)

    def close(self, store: Store, last_row: Row) -> None:
        if self.advanced != 0.0:
            store.add(last_row, 0, -self.advanced)
            store.commit()
            self.advanced = 0.0


class Emphatic(Backward):
    """TD(λ) with x weighed by M = λ + (1 − λ) F, where F = ρ_previous γ F + 1 (Sutton, Mahmood & White 2016).

    For Q, the ratio that leads into a step is that step's own.
    """

    of_states: bool
    follow_on: float
    previous_ratio: float

    def prepare(self, step: Step) -> float:
        ratio = self.previous_ratio if self.of_states else step.ratio
        self.follow_on, self.previous_ratio = ratio * step.carry * self.follow_on + 1.0, step.ratio
        step.weight *= step.trace_decay + (1.0 - step.trace_decay) * self.follow_on
        return step.decay


class Residual(Rule):
    """w += α ρ δ (x − γ' x'), the full gradient of δ² / 2 (Baird 1995)."""

    def norm(self, row: Row, next_row: Row, step: Step) -> float:
        return step.weight * (row.norm + step.discount * step.discount * next_row.norm)

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> bool:
        amount = step.step_size * step.error * step.weight
        store.add(row, step.action, amount)
        step.add_next(store, next_row, -amount * step.discount)
        return True
