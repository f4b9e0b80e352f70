"""The checks and waits that only a copy of a pod, or a node's pod, needs."""
