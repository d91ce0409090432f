"""Write a small model of each kind, with what it answers, into the folder of the present format version.

Run this once for a new version. Never run it again after a release: later releases must open these very files.
"""

import json
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

import valuefit as vf
from valuefit import features as f
from valuefit import problems
from valuefit.core.archive import FORMAT_VERSION


def models():
    """Each model by name, with states to ask it about."""
    car = vf.collect(problems.MountainCar(horizon=50), 300, seed=0)
    tiles, smooth = f.Tiles(2, 3), f.Radial(2)
    on_car = {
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
    states = car.state[::60]
    for name, learner in on_car.items():
        yield name, learner.set_params(discount=0.9).fit(car), states
    dqn = vf.Replay(vf.QLearning(vf.Network(4), seed=0), capacity=100, warmup=50)
    yield "dqn", dqn.learn(problems.MountainCar(), 300), states
    yield "descent", vf.Descent(smooth).fit(car.state, car.state[:, 0]), states

    chain = problems.ChainWalk(horizon=20)
    yield "table", vf.QLearning(seed=0).learn(chain, 1000), [5, 10, 40]
    yield "lambda-policy-iteration", vf.LambdaPolicyIteration(f.OneHot(), seed=0).learn(chain, 2e4), [5, 10, 40]

    game = problems.Tetris(height=5)
    boards = vf.collect(game, 5, seed=0).state
    yield "tetris-rollouts", vf.RolloutPolicyIteration(seed=0).learn(game, 1e5), boards
    network = vf.TetrisValueIteration(seed=0).learn(game, 1e5)
    network._adopt(game, network.features_.table.round(1))  # so that the file packs small
    yield "tetris-network", network, boards
    yield "tetris-given", vf.LinearPolicy(game, [-1, 1, -1, -1, -4, -1, 0, 0, 0]), boards

    engines = vf.collect(problems.EngineReplacement(), episodes=20, seed=0)
    for approximator in ("table", "linear"):
        advice = vf.recommend(engines, discount=0.95, approximator=approximator)
        yield f"advice-{approximator}", advice.policy, engines.state[::400]


if __name__ == "__main__":
    (folder := Path(__file__).parent / f"version-{FORMAT_VERSION}").mkdir()
    answers = {}
    for name, model, states in models():
        model.save(folder / f"{name}.vf")
        answers[name] = {"states": np.asarray(states).tolist(), "values": model.state_values(states).tolist()}
    wave = np.sin(np.arange(201) / 5)
    forecast = vf.recommend(vf.Transitions(state=wave[:-1], reward=wave[:-1], next_state=wave[1:]), discount=0.8)
    forecast.model.save(folder / "forecaster.vf")
    given = {"states": wave[:4].tolist(), "signals": wave[:4].tolist()}
    answers["forecaster"] = {"given": given, "values": forecast.model.predict(**given).ravel().tolist()}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items())
    (folder / "answers.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
