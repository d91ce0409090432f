"""The upgrade from format version 1, which mirrored the attributes and compiled parts of valuefit 0.1.0.

This is frozen, and knows no class of today's. It turns plain records into plain records of version 2, so every name in
it is one of the two formats' own.
"""

import re
from typing import Any

import numpy as np

from valuefit.core.archive.container import Record

_CLASSES = """StateSpace OpenStates ActionSpace History Schedule Adaptive Constant Identity Join OneHot Lookup Landmarks
Function Differentiable Fourier Polynomial Wavelet Network Tiles Radial BoyanFeatures TetrisFeatures TetrisRisk Forest
Neighbors Scaled Foreign LinearPolicy Sarsa ExpectedSarsa MonteCarloControl QLearning GradientQ TD EmphaticTD
ResidualGradient MonteCarlo GradientTD Replay LSTD LSTDQ LSMC LSPI Descent Optimality FittedQ FittedValue
LambdaPolicyIteration RolloutPolicyIteration TetrisValueIteration Partition SupportedPolicy Forecaster"""
_TAGS = {name: re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower() for name in _CLASSES.split()}
_TAGS |= {"StateSpace": "states", "ActionSpace": "actions", "QLearning": "q-learning"}
_RESUME = ("planned_", "episode_", "simulator_", "agent_", "replay_", "sums_", "returns_", "recursion_")
_RULES = (
    {"replacing"}, {"old_values"}, {"of_states", "follow_on", "previous_ratio"},
    {"encoder", "row", "states", "allowed", "notes", "length"},
    {"weighted", "of_states", "adaptive", "total_product", "count"},
    {"corrected", "of_states", "regularization", "helper_step_size", "helper_ratio", "largest_norm", "paced", "pace",
     "advanced"},
)  # fmt: skip
_CARRIED = ("old_values", "follow_on", "previous_ratio", "largest_norm", "advanced", "total_product", "count")
_EPISODE = "action value error decay weight step_size reward discount next_value ratio norm"
_BUFFER = "action next_action reward ratio next_ratio terminated starts"
_FIELDS = {
    "Sums": "a b c rows edges seams", "Edges": "first last", "Seam": "change reward through trace",
    "Returns": "finished unfinished edges seams weight whole", "Recursion": "inverse weights trace edges",
}  # fmt: skip
State = dict[str, Any]


def upgrade(value: Any) -> Any:
    if isinstance(value, Record):
        return _record(value["class"], value["state"])
    if isinstance(value, dict):
        return {key: upgrade(each) for key, each in value.items()}
    return type(value)(map(upgrade, value)) if isinstance(value, list | tuple) else value


def _record(name: str, old: State) -> Record:
    state = dict(old["columns"] if name == "History" else old)
    if "learner" in state and "run" in state:
        like, settings, learned = state.pop("run")
        state["learner_"] = Record({"class": like["class"], "state": learned | {"replay": settings}})
    if "regressor" in state and "recipe" in state:
        recipe = state.pop("recipe")
        state["regressor"] = {"steps": recipe} if isinstance(recipe, list) else recipe
    if linear := state.pop("linear_", None):
        state["solution_"] = linear["state"]["solution_"]
    if "solution_" in state:
        state["weights_"] = state.pop("solution_")
    if "total" in state and "_solved" in state:
        total, (state["weights_"], state["rank_"]) = state.pop("total"), state.pop("_solved")
        state[f"{total['kind'].lower()}_"] = _sums(total)
    if "machine" in state:
        state |= _incremental(state.pop("machine"), state.pop("replay", None))
        state["simulator_"] = state.pop("world_")
    record = Record({"type": _TAGS[name]} if name in _TAGS else {"type": None, "class": name})
    for key, value in state.items():
        section = "resume" if key in _RESUME else "model" if key.endswith("_") else "settings"
        record.setdefault(section, {})[key.removesuffix("_")] = upgrade(value)
    return record


def _sums(value: Any) -> Any:
    if isinstance(value, dict) and "kind" in value:
        fields = zip(_FIELDS[value["kind"]].split(), map(_sums, value["fields"]), strict=True)
        return {name: each for name, each in fields if name != "weights"}
    return list(map(_sums, value)) if isinstance(value, list) else value


def _incremental(machine: State, settings: State | None) -> State:
    acting = machine["agent"]
    memory = acting["rule"]
    learning = acting if settings is None else memory["agent"]
    actor = _place(acting, machine["holding"])
    actor |= {
        "exploration": acting["explorer"]["epsilon"]["current"],
        "random": acting["explorer"]["random"]["counter"],
    }
    batch = learning["store"]
    weights, store = _store(batch.get("network", batch))
    agent = (actor if settings is None else _place(learning, False)) | {
        "store": store,
        "rule": _rule(learning["rule"]),
        "step_size": _without(learning["step_size"], "rate", "adaptive"),
        "guard": _without(learning["guard"], "horizon", "linear"),
    }
    found = {"weights_": weights, "steps_": acting["steps"], "trace_decay_": learning["step"]["trace_decay"]}
    if settings is None:
        return found | {"agent_": agent}
    ring = memory["ring"]
    buffer = _without(ring, "notes", "next_chances") | {"next_probabilities": ring["next_chances"]}
    buffer |= dict(zip(_BUFFER.split(), ring["notes"].T, strict=True))
    replay = settings | {name: memory[name] for name in ("in_order", "position")}
    replay |= {"actor": actor, "buffer": buffer, "random": memory["random"]["counter"], "added": memory["kept"]}
    if "frozen" in batch:
        replay |= {"target_weights": batch["frozen"], "batches": batch["updates"]}
    return found | {"agent_": agent, "replay_": replay}


def _without(entries: State, *names: str) -> State:
    return {name: value for name, value in entries.items() if name not in names}


def _place(agent: State, holding: bool) -> State:
    rows, step = (agent["even"], agent["odd"])[:: -1 if agent["flipped"] else 1], agent["step"]
    present, following = ({"state": row["state"][: row["columns"]], "allowed": row["allowed"]} for row in rows)
    waiting = {name: step[name] for name in ("action", "reward", "ratio")} | {"next": following}
    place = {"steps": agent["steps"], "going": agent["going"], "carry": step["carry"], "masked": rows[0]["masked"] != 0}
    return place | {"present": present if agent["going"] or holding else None, "waiting": waiting if holding else None}


def _rule(old: State) -> State:
    ours = set().union(*(fields for fields in _RULES if fields <= old.keys()))
    rule = {name: old[name] for name in _CARRIED if name in ours}
    if "pace" in ours:
        rule["pace"] = _without(old["pace"], "allowance")
    if "notes" in ours:
        steps = slice(old["length"])
        rule["episode"] = {"state": old["states"][steps], "allowed": old["allowed"][steps]}
        rule["episode"] |= dict(zip(_EPISODE.split(), old["notes"][steps].T, strict=False))
    return rule | {"own": _without(old, *ours) or None}


def _store(old: State) -> tuple[np.ndarray, State]:
    """The weights, with a row for each block, and the rest of a store."""
    if "base" in old:
        return _sparse_store(old)
    if "blocks" in old:
        store = {"trace": old["trace"], "trace_scale": old["scale"]}
        store |= {name: old[name] for name in ("helper", "helper_scale") if name in old}
        return old["weights"].reshape(old["blocks"], -1), store
    store = {name: old[name] for name in ("trace", "updates", "gathered", "reward_squares", "rewards")}
    store |= {name: old[name] for name in ("helper", "mean", "square") if len(old[name])}
    return old["weights"][None].astype(np.float64), store | {"change": old["change"] if old["changed"] else None}


def _sparse_store(old: State) -> tuple[np.ndarray, State]:
    """Version 1 kept a feature's weights for all actions side by side, with 3 numbers of padding at the end."""
    live, actions = old["live"][: old["live_count"]].astype(np.int64), old["actions"]

    def in_blocks(vector: np.ndarray, step: float) -> np.ndarray:
        return (vector + step * old["trace"])[:-3].reshape(-1, actions).T

    weights = in_blocks(old["base"], old["offset"])
    unrounded = {"weights": old["base"][live], "step": old["offset"]}
    store = {"trace": old["trace"][live], "trace_index": live % actions * weights.shape[1] + live // actions}
    if "helper" in old:
        store |= {"helper": in_blocks(old["helper"], old["helper_offset"]).ravel(), "helper_scale": old["helper_scale"]}
        unrounded |= {"helper": old["helper"][live], "helper_step": old["helper_offset"]}
        unrounded |= {"cross": old["cross"], "square": old["square"]}
    return weights, store | {"trace_scale": old["scale"], "typical_norm": old["unit"], "unrounded": unrounded}
