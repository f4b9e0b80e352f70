"""Random work under random faults, with every promise checked after each run. See docs/soak.md."""
