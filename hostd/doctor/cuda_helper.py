"""The process that talks to CUDA. For each number read, it allocates that many bytes and prints CUDA's free bytes.

It frees nothing: how soon memory comes back after its exit is one of the questions.
"""

import ctypes
import signal
import sys
from pathlib import Path

_LIFETIME_S = 40


def main() -> None:
    signal.alarm(_LIFETIME_S)  # unhandled, so it ends even a call that hangs after the parent is gone
    Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(str(error))

    def call(function: str, *arguments: object) -> None:
        if code := getattr(cuda, function)(*arguments):
            name = ctypes.c_char_p()
            cuda.cuGetErrorName(code, ctypes.byref(name))
            sys.exit(f"{function} gave {name.value.decode() if name.value else code}")

    device, context = ctypes.c_int(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    for line in sys.stdin:
        size, address, free, total = ctypes.c_size_t(int(line)), ctypes.c_uint64(), ctypes.c_size_t(), ctypes.c_size_t()
        if size.value:
            call("cuMemAlloc_v2", ctypes.byref(address), size)
            call("cuMemsetD8_v2", address, ctypes.c_ubyte(1), size)
            call("cuCtxSynchronize")
        call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        print(free.value, flush=True)


if __name__ == "__main__":
    main()
