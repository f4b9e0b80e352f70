"""What a step can ask of the target: a process by its runtime, a pause, a tool, its log and its end."""
