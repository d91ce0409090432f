"""`valuefit evaluate`"""

from pathlib import Path
from typing import Any

from valuefit.cli import options, output
from valuefit.cli.log_options import LogOptions, open_log
from valuefit.core.errors import InputError


def evaluate(
    model: str,
    problem: str | None = None,
    /,
    *,
    episodes: int = 100,
    max_steps: int | None = None,
    split: float | None = None,
    gif: Path | None = None,
    columns: LogOptions | None = None,
    discount: float | None = None,
    features: str | None = None,
    env_arg: list[str] | None = None,
    seed: int = 0,
    json: bool = False,
    **flags: str,
) -> None:
    """Score a policy in a simulator: its mean undiscounted return, with a 95% interval. Or value it from a log.

    Args:
        model: A model file, or module:name of your own policy.
        problem: A Gymnasium id, a built-in problem, or module:name. The default is what the model was trained on.
            With --state, a log.
        episodes: How many episodes to run.
        max_steps: Cut each episode after this many steps.
        split: For episodes too long to play out: the steps to spend on an estimate by splitting, such as 1e8.
        gif: A GIF file for the first 300 steps of one more episode.
        discount: For a log, γ.
        features: module:name of your feature function, if the model uses one.
        env_arg: An argument for the environment, as name=value.
        seed: Seeds the episodes.
        json: Print the result as JSON.
        flags: Any other flag, such as --height 10, is an argument for the environment too.
    """
    import gymnasium

    from valuefit.evaluation import filming, simulated
    from valuefit.problems.lookup import as_problem

    policy = options.open_policy(model, features)
    arguments = options.problem_arguments(flags, env_arg)
    if columns is not None and any(vars(columns).values()):
        simulated_only = {"max-steps": max_steps, "split": split, "gif": gif} | arguments
        if given := [name for name, value in simulated_only.items() if value is not None]:
            raise InputError(f"--{given[0]} is not a flag for valuing a policy from a log.")
        return _from_log(policy, problem, columns, discount, json)
    if discount is not None:  # not one of ours here, so like any other flag it is the environment's
        arguments["discount"] = discount
    problem, arguments = options.trained_on(policy, problem, arguments)
    if problem is None:
        raise InputError(f"{model} does not say what it was trained on. Name a problem after it.")
    made = as_problem(problem, arguments, twin=False)
    if gif is not None:
        by_id = not made.compiled and problem in gymnasium.registry
        drawn = as_problem(problem, arguments | {"render_mode": "rgb_array"}, twin=False) if by_id else made
        filming.film(policy, drawn, gif, seed=seed)
    score = simulated.evaluate(policy, made, episodes, seed=seed, max_steps=max_steps, split=split)
    measure = "cost" if made.costs else "return"
    if json:
        amount = {"episodes": episodes, "max_steps": max_steps} if split is None else {"split": int(split)}
        setting = {"problem": problem, "arguments": arguments} | amount
        return output.print_json(setting | {"measure": measure, **score.as_dict(), "gif": gif})
    basis = f"over {episodes:,} episodes" if split is None else f"by splitting, over {split:,.0f} steps"
    print(f"Mean {measure} {basis} of {problem}: {score}")
    if gif is not None:
        print(f"Drew {gif}")


def _from_log(policy: Any, log: str | None, columns: LogOptions, discount: float | None, json: bool) -> None:
    from valuefit.evaluation.logged import estimate

    if log is None or discount is None or not columns.state:
        raise InputError("To value a policy from a log, name the file after the policy. Give --state and --discount.")
    data = open_log(Path(log), columns)
    found = estimate(policy, data, discount=discount)
    if json:
        return output.print_json(found)
    print(data.counts, found, sep="\n\n")
