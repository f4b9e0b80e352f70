"""Files into a container."""
