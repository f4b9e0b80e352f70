"""Pure readings of a pod: what its status says about our containers and the application."""
