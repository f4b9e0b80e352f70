"""Files out of a container."""
