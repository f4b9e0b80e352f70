"""Exec and attach: one interface, and its websocket implementation."""
