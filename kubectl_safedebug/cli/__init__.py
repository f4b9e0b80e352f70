"""Arguments to requests, events to text, outcomes to an exit code."""
