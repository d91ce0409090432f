"""`valuefit train`"""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from valuefit.cli import options, output
from valuefit.core.errors import InputError


def train(
    problem: str | None = None,
    /,
    *,
    out: Path | None = None,
    steps: float | None = None,
    method: str | None = None,
    features: str | None = None,
    approximator: str | None = None,
    discount: float | None = None,
    step_size: float | None = None,
    trace_decay: float | None = None,
    trace: str | None = None,
    exploration: float | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    env_arg: list[str] | None = None,
    resume: Path | None = None,
    plot: Path | None = None,
    episodes: int = 100,
    seed: int = 0,
    json: bool = False,
    **flags: str,
) -> int:
    """Learn a policy in a simulator, save it, and score it.

    Args:
        problem: A Gymnasium id, a built-in problem such as mountain-car, or module:name of your own.
        out: The model file to write. With --resume, the default is that file.
        steps: How many steps to learn for. The default takes about ten seconds on a compiled problem.
        method: sarsa, q-learning, expected-sarsa, lspi, ..., or module:name. The default suits the problem.
        features: Such as "fourier(5)", "tiles(16, 6) + constant", or module:name.
        approximator: linear (the default), network, tree, extra-trees, boosting or neighbors.
        discount: γ.
        step_size: A fixed α. The default adapts.
        trace_decay: λ.
        trace: accumulating, replacing, true-online or forward.
        exploration: A fixed ε. The default falls to 0.
        settings: Any other parameter of the method, as name=value.
        env_arg: An argument for the environment, as name=value.
        resume: A model file to go on from.
        plot: A picture file for the learning curve.
        episodes: How many episodes to score the policy on; 0 for none.
        seed: Seeds learning and scoring.
        json: Print the result as JSON.
        flags: Any other flag, such as --height 10, is an argument for the environment too.
    """
    from valuefit.core import checks, files
    from valuefit.evaluation.simulated import evaluate
    from valuefit.experiments import figures
    from valuefit.experiments.default_method import learner_for
    from valuefit.problems.lookup import as_problem

    given = {
        "discount": discount,
        "step_size": step_size,
        "trace_decay": trace_decay,
        "trace": trace,
        "exploration": exploration,
    }
    parameters = {name: value for name, value in given.items() if value is not None} | options.settings(settings)
    arguments, out = options.problem_arguments(flags, env_arg), out or resume
    checks.whole("episodes", episodes, low=0)
    if out is not None:
        files.check_writable(out)
    if plot is not None:
        figures.check_figure_path(plot)
    if resume is not None:
        if method or approximator or trace:
            raise InputError("A resumed model keeps its method, approximator and trace.")
        learner = options.open_policy(resume, features).set_params(**parameters)
        problem, arguments = options.trained_on(learner, problem, arguments)
    if problem is None:
        raise InputError("Name a problem to train on, such as MountainCar-v0.")
    made = as_problem(problem, arguments)
    if resume is None:
        learner = learner_for(made, method, approximator, features, parameters, seed)

    start = time.perf_counter()
    finished = _learn(learner, made, steps)
    seconds, learner.trained_on_ = time.perf_counter() - start, (problem, arguments)
    if out is not None:
        learner.save(out)
    if plot is not None:
        figures.save_figure(figures.learning_curve(getattr(learner, "history_", ()), problem, made.costs), plot)
    if not finished:
        kept = f"Saved {out}; go on with --resume {out}" if out else "With no --out, nothing was saved"
        print(f"Interrupted after {learner.steps_:,} steps. {kept}.", file=sys.stderr)
        return 130

    scored = episodes and learner.actions_ is not None
    real = as_problem(problem, arguments, twin=False) if made.compiled else made
    score = evaluate(learner, real, episodes, seed=seed) if scored else None
    result = {
        "problem": problem,
        "method": type(learner).__name__,
        "steps": learner.steps_,
        "seconds": seconds,
        "outcome": getattr(learner, "outcome_", None),
    }
    if json:
        output.print_json(result | {"compiled": made.compiled, "episodes": episodes, "score": score, "out": out})
        return 0
    path = "compiled" if made.compiled else "stepped in Gymnasium"
    print(f"{result['method']} learned from {learner.steps_:,} steps in {seconds:.1f} s ({path}).")
    if result["outcome"]:
        print(result["outcome"])
    if score is not None:
        where = problem if real.compiled else f"Gymnasium's {problem}"
        measure = "cost" if made.costs else "return"
        print(f"Mean {measure} of the greedy policy over {episodes} episodes of {where}: {score}")
    if out is not None:
        print(f"Saved {out}")
    return 0


def _learn(learner: Any, problem: Any, steps: float | None) -> bool:
    """False if Ctrl-C stopped it after it had learned something."""
    with output.progress("Learning") as show:

        def report(_: Any) -> None:
            recent = learner.history_.returns[-100:] if hasattr(learner, "history_") else ()
            lately = f", recent episodes {sum(recent) / len(recent):.5g}" if len(recent) else ""
            show(learner.steps_, getattr(learner, "planned_", None), f"{learner.steps_:,} steps{lately}")

        try:
            learner.learn(problem, steps, callback=report)
        except KeyboardInterrupt:
            if not getattr(learner, "steps_", 0):
                raise
            return False
    return True
