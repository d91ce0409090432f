"""Finite Markov decision processes: solved exactly, or run as a compiled simulator."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse

from valuefit.analysis import chains, outcomes
from valuefit.analysis.exact import LinearAnalysis
from valuefit.analysis.outcomes import Outcomes
from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import Error, InputError
from valuefit.core.random import Random, derive
from valuefit.core.states import StateSpace
from valuefit.core.transitions import Transitions
from valuefit.experience.policies import Policy
from valuefit.problems.lookup import as_problem
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics, Scene

_TIE = 1e-11
"""Action values this close, as a share of the largest, are equal."""


class _Tables(Dynamics):
    """Each pair's outcomes lie from `first[pair]`, and the starting states after the last pair's."""

    first: Ints
    cumulative: Floats
    successor: Ints
    reward: Floats
    ends: Flags
    allowed: Flags

    def _draw(self, pair: int, random: Random) -> int:
        low, high = self.first[pair], self.first[pair + 1]
        level = random.uniform(self.cumulative[low], self.cumulative[high])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.cumulative[middle] <= level else (low, middle)
        return low

    def reset(self, state: Floats, random: Random) -> None:
        state[0] = self.successor[self._draw(len(self.first) - 2, random)]

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        if not 0 <= state[0] < len(self.allowed):
            return np.nan, True
        outcome = self._draw(int(state[0]) * self.allowed.shape[1] + action, random)
        state[0] = self.successor[outcome]
        return self.reward[outcome], self.ends[outcome]

    def observe(self, state: Floats, scene: Scene) -> None:
        scene.observation[0] = state[0]
        if scene.masked and 0 <= state[0] < len(self.allowed):
            for action in range(scene.actions):
                scene.allowed[action] = self.allowed[int(state[0]), action]


class FiniteMDP(Problem):
    """States and actions numbered from 0, with known probabilities and rewards.

    `transitions[s, a, t]` is the probability of going from s to t under a. It may also be (states, states) for a chain,
    a sparse (states · actions, states) matrix, or a list with a sparse matrix for each action. `rewards` is a
    number, or has an entry for each state, pair or transition; with `costs=True` they are costs. Entering a
    `terminal` state ends the episode. `start` is a state or a distribution, uniform by default.

    A policy is a model, a function or a table, and None takes the allowed actions uniformly.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any = 0.0,
        discount: float | None = None,
        *,
        start: Any = None,
        terminal: Any = None,
        allowed: Any = None,
        costs: bool = False,
        horizon: int | None = None,
    ) -> None:
        listed = transitions if isinstance(transitions, Outcomes) else outcomes.from_matrices(transitions, rewards)
        count, actions = listed.state_count, listed.action_count
        if not isinstance(costs, bool | np.bool_):
            raise InputError("costs is true or false. Give the amounts as rewards=, with costs=True.")
        self.states, self.actions = StateSpace.counted(count), ActionSpace(actions)
        self.discount = None if discount is None else checks.number("discount", discount, 0, 1)
        self.costs, self.horizon = bool(costs), horizon
        self.terminal = self._chosen("terminal", () if terminal is None else terminal)
        self.allowed = checks.masks("allowed", np.ones(actions) if allowed is None else allowed, count, actions)
        self.allowed = self.allowed | self.terminal[:, None]
        if not (valid := self.allowed.any(axis=1)).all():
            raise InputError(f"No action is allowed in state {valid.argmin()}, which is not terminal.")
        self.masked = not self.allowed.all()
        self.outcomes = outcomes.checked(listed, self.terminal, self.allowed)
        start = ~self.terminal if start is None else self._chosen("start", start) if np.ndim(start) == 0 else start
        self.start = outcomes.distribution("start", start, (count,))

    @classmethod
    def from_gymnasium(cls, env: Any, discount: float | None = None, **arguments: Any) -> "FiniteMDP":
        """The model of a toy-text environment, or of the one that an id and `arguments` make.

        Its time limit becomes `horizon`, which cuts simulated episodes and plays no part in exact values.
        """
        env = getattr(as_problem(env, arguments, twin=False), "env", None)
        inner: Any = getattr(env, "unwrapped", env)
        if not (hasattr(inner, "P") and hasattr(inner.observation_space, "n") and hasattr(inner.action_space, "n")):
            raise InputError("Only an environment with a table P of transitions, such as FrozenLake, has a model.")
        return cls(
            outcomes.from_table(inner.P, int(inner.observation_space.n), int(inner.action_space.n)),
            discount=discount,
            start=getattr(inner, "initial_state_distrib", None),
            horizon=getattr(getattr(env, "spec", None), "max_episode_steps", None),
        )

    def _chosen(self, name: str, given: Any) -> Flags:
        """A flag for each state, from flags or from numbers of states."""
        states, given = np.arange(int(self.states.high[0]) + 1), np.ravel(list(given) if type(given) is set else given)
        if given.dtype == bool and len(given) == len(states):
            return given.copy()
        if given.dtype == bool or not np.isin(given, states).all():
            raise InputError(f"{name} must name states from 0 to {states[-1]}, not {given}.")
        return np.isin(states, given)

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        named = ("discount", "start", "terminal", "allowed", "costs", "horizon")
        return {"transitions": self.outcomes} | {name: getattr(self, name) for name in named}

    def __repr__(self) -> str:
        """The digest tells a learner whether it is going on in the same problem."""
        if "_digest" not in vars(self):
            content = b"".join(each.tobytes() for each in (*self.outcomes[2:], self.start))
            self._digest = hashlib.blake2b(content, digest_size=4).hexdigest()
        return f"FiniteMDP({len(self.start)} states, {len(self.actions)} actions, {self._digest})"

    # Simulating.

    def dynamics(self) -> Dynamics:
        listed, starts = self.outcomes, np.flatnonzero(self.start)
        first = np.searchsorted(listed.pair, np.arange(self.allowed.size + 1))
        return _Tables(
            first=np.append(first, first[-1] + len(starts)),
            cumulative=np.cumsum(np.concatenate([[0.0], listed.probability, self.start[starts]])),
            successor=np.append(listed.successor, starts),
            reward=listed.reward,
            ends=listed.ends,
            allowed=self.allowed,
        )

    def sample(self, count: int, distribution: Any = None, policy: Any = None, seed: int | None = None) -> Transitions:
        """Independent transitions, each cut from the next: from states drawn by `distribution`, acting by `policy`.

        The default distribution is the policy's stationary one.
        """
        probabilities, listed = self.policy_table(policy), self.outcomes
        pairs = (self.sampling(distribution, policy)[:, None] * probabilities).ravel()
        random = np.random.default_rng(derive(seed, 7))
        drawn = listed.picked(
            random.choice(len(listed.pair), checks.whole("count", count), p=pairs[listed.pair] * listed.probability)
        )
        state, action = np.divmod(drawn.pair, len(self.actions))
        masks = {"allowed": self.allowed[state], "next_allowed": self.allowed[drawn.successor]} if self.masked else {}
        return Transitions(
            state=state,
            action=action,
            next_state=drawn.successor,
            terminated=drawn.ends,
            truncated=~drawn.ends,
            behavior_probability=probabilities[state, action],
            states=self.states,
            actions=self.actions,
            **{"cost" if self.costs else "reward": drawn.reward} | masks,  # type: ignore[arg-type]
        )

    # The model as matrices.

    def policy_table(self, policy: Any = None) -> Floats:
        """The probability of each action in each state, as (states, actions)."""
        if isinstance(policy, np.ndarray | list) and len(policy) not in (len(self.start), len(self.actions), 1):
            raise InputError(f"The policy's table has {len(policy)} rows, but there are {len(self.start)} states.")
        rows = np.arange(len(self.start), dtype=np.float64)[:, None]
        return Policy(policy, self.states, self.actions).probabilities(rows, self.allowed)

    def pair_model(self, paying: bool = False) -> tuple[Any, Floats]:
        """P, sparse with a row for each pair and no entry for what ends the episode; and r, as (states, actions).

        If `paying`, each entry of P is multiplied by its reward.
        """
        listed = self.outcomes
        going = listed.picked(~listed.ends)
        entries = going.probability * going.reward if paying else going.probability
        moves = sparse.csr_array((entries, (going.pair, going.successor)), (self.allowed.size, len(self.start)))
        return moves, listed.totals(listed.probability * listed.reward)

    def choices(self, policy: Any = None) -> Any:
        """The policy as a sparse matrix from states to pairs."""
        probabilities = self.policy_table(policy)
        state, action = np.nonzero(probabilities)
        places = state, state * len(self.actions) + action
        return sparse.csr_array((probabilities[state, action], places), (len(probabilities), probabilities.size))

    def chain(self, policy: Any = None) -> tuple[Any, Floats, Floats]:
        """Under a policy: sparse P between states, each state's expected reward, and its probability of ending."""
        (moves, rewards), choices = self.pair_model(), self.choices(policy)
        return choices @ moves, choices @ rewards.ravel(), choices @ self._ending().ravel()

    def _ending(self) -> Floats:
        return self.outcomes.totals(self.outcomes.probability * self.outcomes.ends)

    def settled_discount(self, discount: float | None = None) -> float:
        """The discount given, or else the problem's own."""
        if discount is None and self.discount is None:
            raise InputError("Values need a discount. Give discount= here or to FiniteMDP.")
        return checks.number("discount", self.discount if discount is None else discount, 0, 1)

    def sampling(self, distribution: Any = None, policy: Any = None) -> Floats:
        """A checked distribution over states, or else the policy's stationary one."""
        if distribution is None:
            return self.stationary_distribution(policy)
        return outcomes.distribution("distribution", distribution, self.start.shape)

    # Exact answers. With costs, values are costs.

    def state_values(self, policy: Any = None, discount: float | None = None) -> Floats:
        """V of a policy."""
        discount, (moves, rewards, ending) = self.settled_discount(discount), self.chain(policy)
        if discount == 1:
            chains.refuse_loops(chains.routes(moves, ending > 0) < 0, "the policy")
        return chains.accumulate(discount * moves, rewards)

    def action_values(self, policy: Any = None, discount: float | None = None) -> Floats:
        """Q of a policy, as (states, actions). A forbidden action has the worst value: ∓inf."""
        moves, rewards = self.pair_model()
        ahead = self.settled_discount(discount) * (moves @ self.state_values(policy, discount))
        return np.where(self.allowed, rewards + ahead.reshape(rewards.shape), np.inf if self.costs else -np.inf)

    def optimal_policy(self, discount: float | None = None) -> Ints:
        """The best action in each state, by policy iteration. At discount 1, the best among policies that end."""
        states, sign = np.arange(len(self.start)), -1.0 if self.costs else 1.0
        policy = self._ending_policy() if self.settled_discount(discount) == 1 else self.allowed.argmax(axis=1)
        for _ in range(cap := 1000 + 10 * self.allowed.size):
            values = sign * self.action_values(policy, discount)
            own = values[states, policy]
            if not (better := values.max(axis=1) > own + _TIE * abs(own).max()).any():
                return policy
            policy = np.where(better, values.argmax(axis=1), policy)
        raise Error(
            f"Policy iteration did not settle in {cap:,} rounds: the discount is too near 1 for the arithmetic."
        )

    def optimal_values(self, discount: float | None = None) -> Floats:
        """V of the best policy."""
        return self.state_values(self.optimal_policy(discount), discount)

    def _ending_policy(self) -> Ints:
        """In each state, an action that may bring the end a step nearer."""
        moves, _, ending = self.chain()
        towards, listed = chains.routes(moves, ending > 0), self.outcomes
        chains.refuse_loops(towards < 0, "every policy, and so the best,")
        heading = np.where(listed.ends, len(towards), listed.successor)
        return (listed.totals((heading == towards[listed.pair // len(self.actions)]) * 1.0) * self.allowed).argmax(
            axis=1
        )

    def stationary_distribution(self, policy: Any = None) -> Floats:
        """The long-run share of time in each state, from `start`. An episode that ends is followed by a new one."""
        moves, _, ending = self.chain(policy)
        return chains.long_run(moves, ending, self.start)

    def analyze(
        self,
        features: Any = None,
        policy: Any = None,
        distribution: Any = None,
        *,
        behavior: Any = None,
        discount: float | None = None,
        trace_decay: float = 0.0,
        of: str = "states",
    ) -> LinearAnalysis:
        """Projections, fixed points, errors and expected updates, for features or a matrix with a row for each state.

        States are sampled by `distribution`, or as the `behavior` policy visits them, or else as `policy` does.
        With `of="actions"`, the distribution may have a weight for each pair.
        """
        return LinearAnalysis(self, features, policy, distribution, behavior, discount, trace_decay, of)
