"""Learners that improve a policy round by round in a simulator, most by setting its state."""
