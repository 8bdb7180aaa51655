"""What runs in a job's own process and talks to the daemon: waiting for admission, and driving ffmpeg's attempts."""
