"""Files out of a container and into it. Knows an Executor, not Kubernetes."""
