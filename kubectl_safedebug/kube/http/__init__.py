"""Connections, requests and retries."""
