"""Value functions: the stores that own weights and traces, and the models that users read."""
