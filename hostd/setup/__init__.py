"""`hostd setup`: a config for this box, and the systemd unit. The two templates link to the repository's own."""
