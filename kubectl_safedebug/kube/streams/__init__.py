"""Exec and attach: one interface, over our own websockets or over the user's kubectl."""
