"""`python -m hostd.models.plain_loader FILE...` maps each file in turn and copies it out, as most loaders do."""

import mmap
import sys
from pathlib import Path

from hostd.core.units import MIB

_TENSOR_BYTES = 8 * MIB

tensor = bytearray(_TENSOR_BYTES)
for name in sys.argv[1:]:
    with Path(name).open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        for offset in range(0, len(mapped), _TENSOR_BYTES):
            with memoryview(mapped)[offset : offset + _TENSOR_BYTES] as stored:
                memoryview(tensor)[: len(stored)] = stored
