"""A policy as rules that people can read, with the counts behind each."""

import dataclasses
import heapq
from typing import Any

import numpy as np

from valuefit.advice.policy import SupportedPolicy
from valuefit.approximators.regression.forest import LEAF
from valuefit.core.arrays import Floats, Ints

MOST_RULES = 1000


@dataclasses.dataclass(frozen=True)
class Rule:
    """In `rows` logged rows like this, the rule's `action` was `taken` so often, and `usual` most often."""

    when: str
    action: Any
    usual: Any
    rows: int
    taken: int
    thin: bool

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def cell_actions(policy: SupportedPolicy) -> Ints:
    """The action at the middle of each cell. Without a regression, that is the action throughout."""
    return policy.coded_actions((policy.cells_.low + policy.cells_.high) / 2)


def coverage(policy: SupportedPolicy) -> dict[str, Any]:
    """Shares of the logged rows: in cells that offer a choice, in thin cells, and that took the policy's action."""
    counts = policy.counts_[:-1]
    rows = counts.sum(axis=1)
    choice = np.isfinite(policy.values_[:-1]).sum(axis=1) > 1
    return {
        "cells": len(rows),
        "choice": float(rows[choice].sum() / rows.sum()),
        "thin": float(rows[policy.thin_].sum() / rows.sum()),
        "agreement": float(counts[np.arange(len(rows)), cell_actions(policy)].sum() / rows.sum()),
    }


def coverage_text(policy: SupportedPolicy) -> str:
    return (
        "Of the logged rows, {choice:.0%} lie where the log supports a choice of action, {thin:.1%} where it is too "
        "thin to leave the usual one, and {agreement:.0%} took the policy's action."
    ).format(**coverage(policy))


def rules(policy: SupportedPolicy, most: int) -> tuple[list[Rule], int]:
    """The `most` rules that cover most rows, in order of their states, and how many there are in all."""
    ties, label = policy.tie_breaks(), policy.actions_.label
    boxes = _boxes(policy)
    kept = heapq.nlargest(most, range(len(boxes)), key=lambda place: boxes[place].counts.sum())
    found = [
        Rule(
            _condition(policy, box),
            label(box.action),
            label(int((box.counts + ties).argmax())),
            int(box.counts.sum()),
            int(box.counts[box.action]),
            box.thin,
        )
        for box in (boxes[place] for place in sorted(kept))
    ]
    return found, len(boxes)


def caption(policy: SupportedPolicy, shown: int, total: int) -> str:
    some = f" These are the {shown:,} commonest of {total:,} rules." * (shown < total)
    varies = policy.model_ is not None and not policy.cells_.labelled.all()
    rough = " They outline the policy, which also varies within each." * varies
    return (some + rough).strip()


def text(policy: SupportedPolicy, most: int) -> str:
    found, total = rules(policy, most)
    rows = [("When", policy.action_name_, "Rows", "Did so")]
    rows += [
        (each.when, f"{each.action}{' (thin)' * each.thin}", f"{each.rows:,}", f"{each.taken:,}") for each in found
    ]
    rows = [tuple(printable(cell) for cell in row) for row in rows]  # type: ignore[misc]
    a, b, c, d = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [f"  {when:<{a}}  {action:<{b}}  {count:>{c}}  {taken:>{d}}" for when, action, count, taken in rows]
    return "\n".join(["Policy:", *lines, *filter(None, [caption(policy, len(found), total)]), coverage_text(policy)])


def printable(words: str) -> str:
    """A label with nothing in it that a terminal would act on."""
    return words if words.isprintable() else repr(words)


@dataclasses.dataclass(frozen=True)
class _Box:
    """States above `low` and up to `high`, which have the labels of `cell`."""

    low: Floats
    high: Floats
    cell: int
    action: int
    counts: Ints
    thin: bool


def _boxes(policy: SupportedPolicy) -> list[_Box]:
    """The tree's leaves in order, with neighbours that take one action joined where together they make a box."""
    nodes, labelled, actions = policy.cells_.tree.nodes, policy.cells_.labelled, cell_actions(policy)
    wide = np.full(len(labelled), np.inf)
    boxes: list[_Box] = []
    waiting = [(0, -wide, wide)]
    while waiting:
        node, low, high = waiting.pop()
        if (column := nodes["column"][node]) != LEAF:
            split = (np.arange(len(low)) == column) & ~labelled
            waiting.append((nodes["right"][node], np.where(split, nodes["threshold"][node], low), high))
            waiting.append((nodes["left"][node], low, np.where(split, nodes["threshold"][node], high)))
            continue
        cell = int(nodes["value"][node])
        box = _Box(low, high, cell, int(actions[cell]), policy.counts_[cell], bool(policy.thin_[cell]))
        while boxes and _adjoin(boxes[-1], box, policy):
            last = boxes.pop()
            box = dataclasses.replace(box, low=last.low, counts=last.counts + box.counts, thin=last.thin and box.thin)
        boxes.append(box)
    return boxes


def _adjoin(first: _Box, second: _Box, policy: SupportedPolicy) -> bool:
    cells = policy.cells_
    if first.action != second.action or (cells.low[first.cell] != cells.low[second.cell])[cells.labelled].any():
        return False
    differs = (first.low != second.low) | (first.high != second.high)
    return bool(differs.sum() == 1 and (first.high == second.low)[differs].all())


def _condition(policy: SupportedPolicy, box: _Box) -> str:
    space, parts = policy.states_, []
    for j, (low, high) in enumerate(zip(box.low, box.high, strict=True)):
        name = space.column_name(j) if space.names or space.dimension > 1 else "state"
        if policy.cells_.labelled[j]:
            code = int(policy.cells_.low[box.cell, j])
            parts.append(f"{name} = {code if space.labels is None else space.labels[j][code]}")  # type: ignore[index]
        elif np.isfinite(low) and np.isfinite(high):
            parts.append(f"{low:,.12g} < {name} <= {high:,.12g}")
        elif np.isfinite(low) or np.isfinite(high):
            parts.append(f"{name} > {low:,.12g}" if np.isfinite(low) else f"{name} <= {high:,.12g}")
    return " and ".join(parts) or "always"
