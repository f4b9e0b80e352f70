"""This machine: its terminal and its streams. Knows a Process, not Kubernetes."""
