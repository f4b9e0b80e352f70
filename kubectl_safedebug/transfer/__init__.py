"""Files out of a container and into it. Knows a Workplace, not Kubernetes."""
