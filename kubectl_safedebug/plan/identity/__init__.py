"""Who the target runs as, and who we can be beside it."""
