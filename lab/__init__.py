"""A real one-node Kubernetes cluster for the tests and the demo, with no Docker and no image registry."""
