import ctypes
import sys
from pathlib import Path

_name = "checksum.dll" if sys.platform == "win32" else "libchecksum.so"
_library = ctypes.CDLL(str(Path(__file__).with_name(_name)))
_library.checksum.argtypes = [ctypes.c_char_p, ctypes.c_uint32]
_library.checksum.restype = ctypes.c_uint32


def crc32(data):
    return _library.checksum(data, len(data))
