"""A 0.2.0 daemon that is still running starts this helper by its old name."""

from hostd.machine.gpus.nvidia.helper import main

main()
