#!/usr/bin/python3 -S
"""eat MIB SECONDS [MIB_PER_S]: takes that much memory, prints "holding", holds it that long, and exits 0."""

import sys
import time

STEP_MIB = 4

if __name__ == "__main__":
    held, began, mib_per_s = [], time.monotonic(), float(sys.argv[3]) if sys.argv[3:] else 1e9
    for step in range(1, int(sys.argv[1]) // STEP_MIB + 1):
        held.append(b"x" * (STEP_MIB << 20))
        time.sleep(max(0, began + STEP_MIB * step / mib_per_s - time.monotonic()))
    print("holding", flush=True)
    time.sleep(float(sys.argv[2]))
