"""An encode's own process, which drives ffmpeg through its attempts."""
