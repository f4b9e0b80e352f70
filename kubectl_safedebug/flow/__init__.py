"""The order of things: find, check, add, run, collect, stop."""
