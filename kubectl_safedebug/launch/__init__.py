"""From a pod's name to running containers: check, add in order, wait; or join those that are there."""
