"""Exec and attach: one stream, over a websocket or over SPDY."""
