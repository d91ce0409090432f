"""A small model of each kind: how it was made, what to ask it, and how it goes on. Only public names are used."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import own_code as own
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

import valuefit as vf
from valuefit import features as f
from valuefit import problems


class Case(NamedTuple):
    make: Callable[[], Any]
    states: Any
    go_on: Callable[[Any], Any] | None = None
    supplied: dict[str, Any] = {}  # noqa: RUF012
    """What `vf.load` must be given."""
    tolerance: float = 1e-9


CAR, SINGLE = problems.MountainCar(horizon=50), 1e-5


def swinging(rows, seed, **columns):
    """Episodes of 50 rows in Mountain Car's box, worked out here so that they never depend on a simulator."""
    t = np.arange(rows + 1) + 1000 * seed
    points = np.column_stack([0.8 * np.sin(t / 9) - 0.3, 0.06 * np.cos(t / 7)])
    given = {
        "state": points[:-1],
        "next_state": points[1:],
        "action": (t[:-1] ** 2 // 7) % 3,
        "reward": np.cos(t[:-1] / 3) - 1,
        "terminated": t[:-1] % 100 == 49,
        "truncated": t[:-1] % 100 == 99,
    }
    return vf.Transitions(**given | columns, actions=3)


def interrupted(learner, problem, steps):
    return learner.learn(problem, steps, callback=lambda model: model.steps_ > 1000)


def _on_random_play():
    car = vf.collect(CAR, 300, seed=0)
    tiles, smooth, more = f.Tiles(2, 3), f.Radial(2), swinging(120, 1)
    learners = {
        "sarsa": vf.Sarsa(f.Tiles(2, 3, size=19, groups=[[0], [0, 1]]), seed=0),
        "expected-sarsa": vf.ExpectedSarsa(tiles, trace="replacing", seed=0),
        "q-learning": vf.QLearning(f.Fourier(2), trace="accumulating", seed=0),
        "monte-carlo-control": vf.MonteCarloControl(tiles, seed=0),
        "gradient-q": vf.GradientQ(tiles, seed=0),
        "td": vf.TD(f.Wavelet(2), trace_decay=0.5),
        "monte-carlo": vf.MonteCarlo(f.Polynomial(2)),
        "gradient-td": vf.GradientTD(f.Landmarks([[0, 0], [-1, 0]]) + f.Constant()),
        "emphatic-td": vf.EmphaticTD(tiles),
        "residual-gradient": vf.ResidualGradient(f.Identity()),
        "network": vf.QLearning(vf.Network(4), seed=0),
        "lstd": vf.LSTD(smooth, trace_decay=0.5),
        "recursive-lstd": vf.LSTD(smooth, recursive=True),
        "lsmc": vf.LSMC(smooth),
        "lstdq": vf.LSTDQ(smooth, target_policy=[0.2, 0.3, 0.5]),
        "lspi": vf.LSPI(tiles),
        "fitted-q-trees": vf.FittedQ(ExtraTreesRegressor(2, max_depth=3, random_state=0), iterations=3),
        "fitted-q-neighbors": vf.FittedQ("neighbors", iterations=3),
        "fitted-value": vf.FittedValue(smooth, iterations=3),
    }
    for name, learner in learners.items():
        make = functools.partial(learner.set_params(discount=0.9).fit, car)
        go_on = None if name == "lspi" or "fitted" in name else lambda model: model.partial_fit(more)
        yield name, Case(make, car.state[::60], go_on, tolerance=SINGLE if name == "network" else 1e-9)
    descent = functools.partial(vf.Descent(smooth).fit, car.state, car.state[:, 0])
    yield "descent", Case(descent, car.state[::60])


def _in_mid_episode():
    """Each is saved after 130 of 300 rows, with a trace, an open episode or a row that waits for its next action."""
    plain, tiles, dense = swinging(300, 0), f.Tiles(2, 3), f.Fourier(2)
    ratios = swinging(300, 0, ratio=1 + np.sin(np.arange(300.0)) / 2)
    logged = swinging(300, 0, behavior_probability=1 / 3)
    closed = np.arange(301)[:, None] % 5 == np.arange(3)
    closed[np.arange(300), plain.action] = False
    masked = swinging(300, 0, allowed=~closed[:-1], next_allowed=~closed[1:], reward=None, cost=plain.reward)
    wide = sparse.csr_array((np.arange(301)[:, None] * [1, 3, 7, 2, 5, 11] % 13 < 4) * 1.0)
    packed = swinging(300, 0, state=wide[:-1], next_state=wide[1:])
    names = np.array(["low", "mid", "high", "full"])[np.arange(301) ** 2 // 3 % 4]
    labelled = swinging(300, 0, state=names[:-1], next_state=names[1:])
    counted = swinging(300, 0, state=np.arange(300) % 5, next_state=np.arange(1, 301) % 5)
    bowl = vf.Differentiable(own.bowl, own.bowl_gradient, [0.1, 0.5])
    adam = vf.Differentiable(own.bowl, own.bowl_gradient, [0.1, 0.5], optimizer="adam")
    traced, network = {"trace_decay": 0.8}, vf.Network((3, 3), "tanh", precision="double")
    falling = vf.Adaptive(vf.Schedule(0.4, 0.05, steps=100, power=0.6))
    policy = {"target_policy": own.with_the_motion}
    for name, learner, data, supplied in (
        ("waiting-sarsa", vf.Sarsa(tiles, step_size=falling, seed=0), plain, {}),
        ("masked-costs", vf.QLearning(tiles, initial_weights=0.5, seed=0), masked, {}),
        ("expected-sarsa-logged", vf.ExpectedSarsa(dense, exploration=vf.Schedule(0.5, steps=200), seed=0), logged, {}),
        ("full-gradient-q", vf.QLearning(tiles, gradient="full", seed=0), plain, {}),
        ("followed-actions", vf.TD(tiles, of="actions", **traced), ratios, {}),
        ("target-policy", vf.GradientTD(tiles, of="actions", **policy, **traced), logged, policy),
        ("forward-view", vf.TD(dense, trace="forward", **traced), ratios, {}),
        ("true-online", vf.TD(dense, trace="true-online", **traced), ratios, {}),
        ("weighted-returns", vf.MonteCarlo(tiles, importance="weighted"), ratios, {}),
        ("tdc", vf.GradientTD(tiles, variant="tdc", **traced), ratios, {}),
        ("tdrc", vf.GradientTD(dense, variant="tdrc", step_size=0.02, **traced), ratios, {}),
        ("emphatic-traces", vf.EmphaticTD(dense, **traced), ratios, {}),
        ("sparse-states", vf.Sarsa(f.Identity(), seed=0), packed, {}),
        ("labelled-states", vf.QLearning(seed=0), labelled, {}),
        ("lookup", vf.TD(f.Lookup(np.cos(np.arange(15.0)).reshape(5, 3)), **traced), counted, {}),
        ("function", vf.TD(tiles + f.Function(own.energy), **traced), plain, {"features": own.energy}),
        (
            "joint-function",
            vf.MonteCarloControl(f.Function(own.pushes, True), seed=0),
            masked,
            {"features": own.pushes},
        ),
        ("differentiable", vf.GradientTD(bowl, step_size=0.02, **traced), ratios, {"features": bowl}),
        ("differentiable-adam", vf.TD(adam, **traced), plain, {"features": adam}),
        ("network-traces", vf.Sarsa(network, seed=0), masked, {}),
        ("own-rule", own.SlowingTD(tiles, step_size=0.1), plain, {}),
        ("own-learner", own.Candidate(dense), plain, {}),
        ("own-features", vf.TD(own.RampFeatures(), **traced), plain, {}),
        ("sparse-lstd", vf.LSTD(tiles, ridge=0.1, **traced), ratios, {}),
        ("open-lsmc", vf.LSMC(dense, ridge=0.1), ratios, {}),
        ("replay", vf.Replay(vf.Sarsa(tiles, seed=0), 100, 5), masked, {}),
        ("replay-traces", vf.Replay(vf.TD(dense, **traced), 100, 7, seed=0), ratios, {}),
        ("replay-returns", vf.Replay(vf.MonteCarlo(tiles), 100, 7, seed=0), plain, {}),
        ("replay-target-policy", vf.Replay(vf.TD(tiles, of="actions", **policy), 100, 5, seed=0), logged, policy),
        ("replay-network-traces", vf.Replay(vf.TD(network, **traced), 100, 7, warmup=20, seed=0), plain, {}),
    ):
        make = functools.partial(learner.set_params(discount=0.9).partial_fit, data[:130])
        go_on = functools.partial(lambda rest, model: model.partial_fit(rest), data[130:])
        states = data.state[:20:4]
        yield name, Case(make, states.toarray() if sparse.issparse(states) else states, go_on, supplied)
    several = vf.LSTD(dense, discount=[0.5, 0.9], ridge=0.1)
    signals = swinging(300, 0, reward=np.column_stack([plain.reward, plain.reward**2]))
    make = functools.partial(several.fit, signals[:130])
    yield "several-signals", Case(make, plain.state[:3], lambda model: model.partial_fit(signals[130:]))
    stored = vf.Replay(vf.QLearning(tiles, discount=0.9, actions=4), passes=2, seed=0)
    yield "replay-stored", Case(functools.partial(stored.fit, plain), plain.state[:5], lambda m: m.partial_fit(plain))


def _in_simulators():
    states, chain, game = swinging(5, 0).state, problems.ChainWalk(horizon=20), problems.Tetris(height=5)
    rates = {"step_size": vf.Schedule(0.04, 0.01), "exploration": vf.Schedule(0.3, 0.05, steps=500, power=1.0)}
    scheduled = vf.Sarsa(f.Tiles(4, 4), trace_decay=0.9, seed=0, **rates)
    yield "schedules", Case(lambda: interrupted(scheduled, CAR, 5000), states, lambda model: model.learn(CAR))
    default = vf.Sarsa(f.Tiles(4, 4), seed=0)
    yield "interrupted", Case(lambda: interrupted(default, CAR, 5000), states, lambda model: model.learn(CAR))
    stock = vf.QLearning(step_size=0.1, exploration=0.2, seed=0)
    make, go_on = lambda: stock.learn(own.shop(), 1010), lambda model: model.learn(own.shop(), 500)
    yield "own-simulator", Case(make, [[0], [3], [5]], go_on)
    hats = vf.TD(trace_decay=0.5, features=problems.BoyanChain().features(), seed=0)
    make, go_on = lambda: hats.learn(problems.BoyanChain(), 100), lambda model: model.learn(problems.BoyanChain(), 100)
    yield "boyan", Case(make, [1, 6, 12], go_on)
    dqn = vf.Replay(vf.QLearning(vf.Network(4), seed=0), capacity=100, warmup=50)
    make, go_on = lambda: dqn.learn(problems.MountainCar(), 300), lambda model: model.partial_fit(swinging(120, 1))
    yield "dqn", Case(make, states, go_on, tolerance=SINGLE)
    cut_short = vf.Replay(vf.QLearning(vf.Network(4), seed=0), capacity=100, warmup=50)
    make, go_on = lambda: interrupted(cut_short, CAR, 1500), lambda model: model.learn(CAR)
    yield "dqn-interrupted", Case(make, states, go_on, tolerance=SINGLE)
    yield "table", Case(lambda: vf.QLearning(seed=0).learn(chain, 1000), [5, 10, 40])
    iteration = vf.LambdaPolicyIteration(f.OneHot(), seed=0)
    make, go_on = lambda: iteration.learn(chain, 2e4), lambda model: model.learn(chain, 2e4)
    yield "lambda-policy-iteration", Case(make, [5, 10, 40], go_on)
    boards = vf.collect(game, 5, seed=0).state
    yield "tetris-rollouts", Case(lambda: vf.RolloutPolicyIteration(seed=0).learn(game, 1e5), boards)
    yield "tetris-network", Case(lambda: vf.TetrisValueIteration(seed=0).learn(game, 1e5), boards, tolerance=SINGLE)
    yield "tetris-given", Case(lambda: vf.LinearPolicy(game, [-1, 1, -1, -1, -4, -1, 0, 0, 0]), boards)


def _from_logs():
    engines = vf.collect(problems.EngineReplacement(), episodes=20, seed=0)
    for approximator in ("table", "linear"):
        advise = functools.partial(vf.recommend, engines, discount=0.95, approximator=approximator)
        yield f"advice-{approximator}", Case(lambda advise=advise: advise().policy, engines.state[::400])


def cases():
    return dict([*_on_random_play(), *_in_mid_episode(), *_in_simulators(), *_from_logs()])


def studies():
    """The arguments of some sweeps, apart from `seeds` and `out`."""
    chain = vf.FiniteMDP([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]], [1.0, 0.0, -1.0], 0.8)
    rates = {"step_size": [0.03, vf.Schedule(0.04)], "trace_decay": [0.0, 0.9]}
    control = {"problem": "MountainCar-v0", "method": ["sarsa", vf.QLearning(trace="replacing")], "grid": rates}
    return {
        "control": control | {"features": "tiles(4, 4)", "steps": 600, "points": 3},
        "simulator": {"problem": own.shop(), "method": "q-learning", "replay": True, "episodes": 5, "score": "greedy"},
        "prediction": {"problem": chain, "method": ["td", "lstd"], "steps": 200, "points": 4},
        "log": {"log": swinging(300, 0), "method": vf.LSTD(f.Radial(2)), "grid": {"discount": [0.5, 0.9]}},
        "own-rule": {"problem": problems.RandomWalk(5), "method": [vf.TD, own.SlowingTD], "episodes": 4},
    }
