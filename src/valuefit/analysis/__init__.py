"""What the expected update does: its matrices, fixed points and stability."""
