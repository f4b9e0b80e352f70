"""The files that users write: scripts, the config file, `--custom` and `-f`."""
