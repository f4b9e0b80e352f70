"""The way to a cluster: configuration, credentials, requests, the watch and streams.

Every failure that leaves this package is a SafedebugError, and every blocking call honours its Deadline.
"""
