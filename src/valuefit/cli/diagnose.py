"""`valuefit diagnose`"""

from pathlib import Path
from typing import Any

from valuefit.cli import options, output
from valuefit.cli.log_options import LogOptions, open_log
from valuefit.core.errors import InputError


def diagnose(
    source: str,
    /,
    *,
    columns: LogOptions | None = None,
    features: str | None = None,
    discount: float | None = None,
    trace_decay: float | None = None,
    policy: str | None = None,
    of: str | None = None,
    model: Path | None = None,
    distribution: str | None = None,
    steps: float = 100_000,
    env_arg: list[str] | None = None,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Say whether TD is stable on a log or in a problem, why, and what to use if it is not.

    Args:
        source: A log, with --state; or a problem, as for train; or module:name of a FiniteMDP or of Transitions.
        features: Such as identity, "tiles(8, 6)", or module:name.
        discount: γ. The default is the model's or the problem's own.
        trace_decay: λ.
        policy: The policy to evaluate: a model file, module:name, or a list of probabilities such as [0.2, 0.8].
        of: states for V, or actions for Q.
        model: A model file, whose features and settings are used. A controller is judged at its greedy policy.
        distribution: For a FiniteMDP, how often each state is sampled, as in 2,1.
        steps: For a simulator, how many random steps to record.
        env_arg: An argument for the environment, as name=value.
        seed: Seeds those steps.
        json: Print the result as JSON.
    """
    from valuefit.analysis import diagnosis
    from valuefit.experiments.methods import parse_features, parse_value

    chosen = options.open_policy(model, features) if model else features and parse_features(features)
    table = policy and parse_value(policy)
    experience, own_discount = _experience(source, columns, steps, options.settings(env_arg), seed)
    found = diagnosis.diagnose(
        experience,
        chosen,
        discount=own_discount if discount is None and not model else discount,
        trace_decay=trace_decay,
        target_policy=options.open_policy(table) if isinstance(table, str) else table,
        of=of,
        distribution=distribution and parse_value(distribution),
    )
    output.print_json(found) if json else print(found)


def _experience(source: str, columns: LogOptions | None, steps: float, arguments: dict[str, Any], seed: int) -> Any:
    """Transitions or a FiniteMDP, and the discount that comes with them, if any."""
    from valuefit.analysis.finite_mdp import FiniteMDP
    from valuefit.core.transitions import Transitions
    from valuefit.experience.collecting import collect
    from valuefit.problems.lookup import as_problem, imported

    if columns is not None and columns.state:
        return open_log(source, columns), None
    if Path(source).is_file():
        raise InputError(
            f"For a log, name its columns with --state and --reward. A model file goes in --model {source}."
        )
    if source.rpartition(":")[2].isidentifier() and ":" in source and isinstance(data := imported(source), Transitions):
        return data, None
    problem = as_problem(source, arguments)
    return problem if isinstance(problem, FiniteMDP) else collect(problem, steps, seed=seed), problem.discount  # type: ignore[arg-type]
