"""The loops that bring transitions to an agent: from a simulator, and from arrays."""

import math

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row
from valuefit.incremental import agent as codes
from valuefit.incremental.agent import CHOOSE, FOLLOWED, GIVEN, NONE, SAMPLED, Agent
from valuefit.problems.world import World


class Trainer(Part):
    """Acts in a world and learns from each step. The world is compiled, or calls back into Python."""

    agent: Agent
    world: World
    action: int
    """The action already chosen for the present state, or `NONE`."""
    episodes_left: int

    def _look(self, row: Row) -> bool:
        scene = self.world.scene
        for j in range(row.columns):
            row.state[j] = scene.observation[j]
        if row.masked:
            for action in range(row.actions):
                row.allowed[action] = scene.allowed[action]
        return self.agent.encode(row)

    def train(self, steps: int) -> bool:
        """False if the agent or the simulator failed. It stops early when Python has to make room."""
        agent, world, scene, step = self.agent, self.world, self.world.scene, self.agent.step
        for _ in range(steps):
            if not agent.rule.has_room():
                break
            if not world.running:
                if self.episodes_left == 0 or not world.has_room():
                    break
                if not (agent.cut() and world.restart() and self._look(agent.row())):
                    return False
                self.action = NONE
            step.action = self.action if self.action >= 0 else agent.choose(agent.row())
            if step.action < 0:
                return agent.fail(codes.NO_ACTION)
            if not (world.advance(step.action) and (scene.terminated or self._look(agent.next_row()))):
                return False
            step.reward, step.ratio = world.sign * scene.reward, 1.0
            step.terminated, step.ends = scene.terminated, not world.running
            step.next_action = CHOOSE if agent.target == SAMPLED and world.running else NONE
            if not agent.learn(0.0, 1.0):
                return False
            self.action = step.next_action if agent.target == SAMPLED else NONE
            self.episodes_left -= not world.running
        return True


class Feed(Part):
    """Rows of transitions. An optional column that is absent has no rows."""

    state: Floats
    next_state: Floats
    allowed: Flags
    next_allowed: Flags
    reward: Floats
    terminated: Flags
    truncated: Flags
    starts: Flags
    """Rows known to begin an episode, whatever their state."""
    action: Ints
    next_action: Ints
    ratio: Floats
    behavior: Floats
    next_chances: Floats
    position: int

    def finite(self, i: int) -> bool:
        total = self.reward[i] * 0.0
        for j in range(self.state.shape[1]):
            total += self.state[i, j] * 0.0 + self.next_state[i, j] * 0.0
        return math.isfinite(total)


class Replayer(Part):
    """Learns from recorded rows in order. SARSA holds a row that lacks its next action until the next arrives."""

    agent: Agent
    holding: bool
    row: Row
    """For acting in a state that may not be the agent's own."""

    def feed(self, feed: Feed, stop: int, close: bool) -> bool:
        """Learn from `feed.position` up to `stop`, or until Python has to make room. `close` ends the episode."""
        agent, step = self.agent, self.agent.step
        while agent.rule.has_room():
            i, behavior, next_ratio = feed.position, 0.0, 1.0
            if i == stop and not (close and self.holding):
                return not close or agent.cut()
            if i < stop and not feed.finite(i):
                return agent.fail(codes.NOT_FINITE)
            latest = agent.next_row() if self.holding else agent.row()
            joins = i < stop and not (len(feed.starts) and feed.starts[i]) and latest.holds(feed.state, i)
            if self.holding:
                self.holding, step.ends = False, not joins
                if joins:
                    step.next_action, next_ratio = feed.action[i], feed.ratio[i] if len(feed.ratio) else 1.0
            else:
                if not self._load(feed, i, joins):
                    return False
                feed.position, behavior = i + 1, feed.behavior[i] if len(feed.behavior) else 0.0
                if (agent.target == SAMPLED or agent.target == FOLLOWED) and step.next_action < 0 and not step.ends:
                    self.holding = True
                    continue
            if not agent.learn(behavior, next_ratio):
                return False
        return True

    def _load(self, feed: Feed, i: int, joins: bool) -> bool:
        agent, step, row, next_row = self.agent, self.agent.step, self.agent.row(), self.agent.next_row()
        step.action = feed.action[i] if len(feed.action) else 0
        if not feed.terminated[i]:
            next_row.load(feed.next_state, i)
            next_row.load_mask(feed.next_allowed, i)
            if not agent.encode(next_row):
                return False
        if not (joins and agent.going) and not agent.cut():
            return False
        if not agent.going or not row.allows(step.action):
            row.load(feed.state, i)
            row.load_mask(feed.allowed, i)
            if not agent.encode(row):
                return False
        step.reward, step.ratio = feed.reward[i], feed.ratio[i] if len(feed.ratio) else 1.0
        step.terminated, step.ends = feed.terminated[i], feed.terminated[i] or feed.truncated[i]
        step.next_action = feed.next_action[i] if len(feed.next_action) else NONE
        if agent.target == GIVEN:
            for action in range(row.actions):
                step.next_chances[action] = feed.next_chances[i, action]
        return row.allows(step.action) or agent.fail(codes.NO_ACTION)

    def explore(self) -> int:
        """An ε-greedy action for the state and mask in `row`, or `NONE`."""
        for j in range(self.row.columns):
            if not math.isfinite(self.row.state[j]):
                return NONE
        return self.agent.choose(self.row) if self.agent.encoder.run(self.row) else NONE
