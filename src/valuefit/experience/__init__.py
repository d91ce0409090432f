"""Where transitions come from: a policy in a simulator, or a log."""
