"""What a pod can bear: its limits, its size and its probes."""
