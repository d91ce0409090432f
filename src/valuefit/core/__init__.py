"""Errors, data, compiling and the file format: what every other folder builds on."""
