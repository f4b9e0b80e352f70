"""`--evidence`: what the cluster knows of a pod, and a manifest of all that a run saved."""
