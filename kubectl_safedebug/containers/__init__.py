"""Our containers once they are in a pod: reaching them, running commands in them, and stopping them."""
