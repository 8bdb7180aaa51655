"""The wrapper that parents each job's command, so that jobs outlive the daemon.

Only a parent learns an exit status. The wrapper writes it to the job's folder, where any later daemon finds it.
For `hostd submit` the daemon spawns the wrapper. For `hostd run` and `hostd ffmpeg` the CLI's own process is it.
"""
