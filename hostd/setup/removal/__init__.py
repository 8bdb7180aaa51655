"""`hostd uninstall`: undoing what setup did, ending what hostd started, and naming the rest."""
