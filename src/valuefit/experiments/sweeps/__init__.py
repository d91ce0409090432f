"""The pieces of `vf.sweep`: a study becomes batches of runs, whose records become tables and plots."""
