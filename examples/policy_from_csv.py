"""From a CSV of past decisions to a policy: when should a fleet replace its engines?"""

import polars as pl

import valuefit as vf

# Stand-in for your own records: 200 engines under a manager who replaces late.
fleet = vf.problems.EngineReplacement()
past = vf.collect(fleet, episodes=200, policy=fleet.practice, seed=0)
columns = {"engine": past.episode, "mileage": past.state, "decision": past.action.tolist(), "cost": past.cost}
pl.DataFrame(columns).write_csv("engines.csv")

# The records stop, but the engines run on: each episode is cut, not ended.
log = vf.read_log("engines.csv", state="mileage", action="decision", cost="cost", episode="engine", ends="cut")
advice = vf.recommend(log, discount=0.99)
print(advice)
advice.report("engines.html")

# The same log can value a rule of your own.
rule = vf.estimate(lambda mileage: "replace" if mileage > 150_000 else "keep", log, discount=0.99)
print(f"\nReplacing at 150,000 miles would cost {rule.value}: {rule.verdict}.")
