"""The live handle of a debug session: commands, files, warnings and its end."""
