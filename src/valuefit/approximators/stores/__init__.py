"""Stores own a value function's weights and its trace, so that a rule is written once for all of them."""
