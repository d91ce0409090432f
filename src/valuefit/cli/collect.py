"""`valuefit collect`"""

import shlex
from pathlib import Path

from valuefit.cli import options, output
from valuefit.cli.log_options import refuse_overwriting
from valuefit.core.errors import InputError

_STEPS = 20_000


def collect(
    problem: str,
    /,
    *,
    out: Path,
    steps: float | None = None,
    episodes: float | None = None,
    policy: str | None = None,
    features: str | None = None,
    env_arg: list[str] | None = None,
    seed: int = 0,
    json: bool = False,
    **flags: str,
) -> None:
    """Write a log of decisions from a simulator.

    Args:
        problem: A Gymnasium id, a built-in problem such as engine-replacement, or module:name of your own.
        out: The file to write: .csv, .tsv, .csv.gz or .parquet.
        steps: How many steps to record. With no --episodes either, 20,000.
        episodes: How many episodes to record.
        policy: uniform, practice, a model file, or module:name. The default is the problem's practice if it has one.
        features: module:name of your feature function, if the model uses one.
        env_arg: An argument for the environment, as name=value.
        seed: Seeds the episodes and the actions.
        json: Print the result as JSON.
        flags: Any other flag, such as --horizon 60, is an argument for the environment too.
    """
    from valuefit.core import files
    from valuefit.experience import collecting
    from valuefit.logs import writer
    from valuefit.problems.lookup import as_problem

    files.check_writable(out)
    refuse_overwriting([out], [policy])
    made = as_problem(problem, options.problem_arguments(flags, env_arg))
    named = {"uniform": None} | ({"practice": made.practice} if hasattr(made, "practice") else {})
    policy = policy or list(named)[-1]
    if policy == "practice" and policy not in named:
        raise InputError(f"{problem} has no practice of its own. Give uniform, a model file, or module:name.")
    acting = named[policy] if policy in named else options.open_policy(policy, features)
    steps = _STEPS if steps is None and episodes is None else steps
    data = collecting.collect(made, steps, episodes=episodes, policy=acting, seed=seed)  # type: ignore[arg-type]
    columns = writer.write_log(data, out)
    ended, cut = int(data.terminated.sum()), int(data.truncated.sum())
    if json:
        counts = {"rows": len(data), "episodes": ended + cut, "endings": ended, "cut_offs": cut}
        return output.print_json(counts | {"policy": policy, "columns": columns, "out": out})
    print(f"Wrote {len(data):,} rows to {out}: {ended + cut:,} episodes, {ended:,} ended and {cut:,} cut off.")
    words = ["valuefit", "fit", str(out)]
    for name, value in (columns | {"discount": str(made.discount or 0.99)}).items():
        words += [f"--{name.replace('_', '-')}", value if isinstance(value, str) else ",".join(value)]
    print(f"The actions came from the policy {policy}. To learn from the log:\n  {shlex.join(words)}")
