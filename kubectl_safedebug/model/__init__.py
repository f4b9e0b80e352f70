"""Frozen values: what was asked for, what is happening, and what came of it."""
