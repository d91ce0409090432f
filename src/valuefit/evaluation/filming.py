"""A GIF of a policy at play."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from valuefit.core import checks, files
from valuefit.core.errors import InputError
from valuefit.experience.collecting import Rollout
from valuefit.problems.lookup import as_problem

FRAMES = 300
_MOST_FRAMES = 2000
_FRAMES_A_SECOND = 8


def film(policy: Any, problem: Any, path: files.PathLike, *, seed: int | None = 0, steps: int = FRAMES) -> None:
    """Write a GIF of one episode, or of its first `steps`.

    The problem is one that draws its states, such as Tetris, or an environment made with `render_mode="rgb_array"`.
    """
    from PIL import Image

    files.check_writable(path)
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"The name of a GIF must end in .gif, unlike {path}.")
    checks.number("steps", checks.whole("steps", steps), 1, _MOST_FRAMES)
    rollout = Rollout(as_problem(problem, twin=False), policy, seed)
    draw, rate = _camera(rollout)
    rollout.world.call("restart")
    rollout.problem.check(rollout.world)
    frames = [Image.fromarray(draw()).quantize()]
    while len(frames) <= steps and rollout.world.running:
        rollout.play(steps=1)
        frames.append(Image.fromarray(draw()).quantize())
    with files.replacing(path) as file:
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=max(1000 / rate, 20), loop=0)


def _camera(rollout: Rollout) -> tuple[Callable[[], Any], float]:
    """A function that draws the present state, and how many frames a second suit it."""
    problem = rollout.problem
    if hasattr(problem, "picture"):
        return lambda: problem.picture(rollout.world.scene.state), _FRAMES_A_SECOND
    env: Any = getattr(problem, "env", None)
    if getattr(env, "render_mode", None) != "rgb_array":
        raise InputError('A GIF needs a problem that draws its states, or an environment with render_mode="rgb_array".')

    def draw() -> Any:
        import gymnasium

        try:
            return env.render()
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"Cannot draw the environment: {error}") from None

    return draw, env.metadata.get("render_fps", _FRAMES_A_SECOND)
