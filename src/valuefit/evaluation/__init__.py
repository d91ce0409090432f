"""What a policy is worth, in a simulator or from a log."""
