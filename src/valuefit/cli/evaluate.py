"""`valuefit evaluate`"""

from valuefit.cli import options, output
from valuefit.core.errors import InputError


def evaluate(
    model: str,
    problem: str | None = None,
    /,
    *,
    episodes: int = 100,
    max_steps: int | None = None,
    features: str | None = None,
    env_arg: list[str] | None = None,
    seed: int = 0,
    json: bool = False,
    **flags: str,
) -> None:
    """Score a policy in a simulator: its mean undiscounted return, with a 95% interval.

    Args:
        model: A model file, or module:name of your own policy.
        problem: A Gymnasium id, a built-in problem, or module:name. The default is what the model was trained on.
        episodes: How many episodes to run.
        max_steps: Cut each episode after this many steps.
        features: module:name of your feature function, if the model uses one.
        env_arg: An argument for the environment, as name=value.
        seed: Seeds the episodes.
        json: Print the result as JSON.
        flags: Any other flag, such as --height 10, is an argument for the environment too.
    """
    from valuefit.evaluation import simulated
    from valuefit.problems.lookup import as_problem

    policy = options.open_policy(model, features)
    problem, arguments = options.trained_on(policy, problem, options.problem_arguments(flags, env_arg))
    if problem is None:
        raise InputError(f"{model} does not say what it was trained on. Name a problem after it.")
    made = as_problem(problem, arguments, twin=False)
    score = simulated.evaluate(policy, made, episodes, seed=seed, max_steps=max_steps)
    if json:
        return output.print_json({"problem": problem, "episodes": episodes, **score.as_dict(), "score": score})
    print(f"Mean {'cost' if made.costs else 'return'} over {episodes:,} episodes of {problem}: {score}")
