"""The command line. It starts quickly because only the commands that need them import the daemon or rich."""
