"""What the commands do, each from a Request to a value."""
