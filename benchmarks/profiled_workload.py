"""Repeat a workload, and say when it ran and where each DLL is. It runs in Windows CPython."""

import ctypes
import importlib
import json
import sys
import time
from ctypes import wintypes

import workloads

SECONDS = 3
THIS_PROCESS = wintypes.HANDLE(-1)


def loaded_modules():
    """Yield the path, first address and size of each."""
    psapi, handles, size = ctypes.windll.psapi, (wintypes.HMODULE * 1024)(), wintypes.DWORD()
    psapi.EnumProcessModules(THIS_PROCESS, handles, ctypes.sizeof(handles), ctypes.byref(size))
    for base in filter(None, handles):
        path, info = ctypes.create_unicode_buffer(1024), (wintypes.DWORD * 6)()
        psapi.GetModuleFileNameExW(THIS_PROCESS, wintypes.HMODULE(base), path, len(path))
        psapi.GetModuleInformation(THIS_PROCESS, wintypes.HMODULE(base), info, ctypes.sizeof(info))
        yield path.value, base, info[2]  # MODULEINFO.SizeOfImage


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    sys.path.insert(0, folder)
    work = getattr(workloads, name)(importlib.import_module(name))
    work()
    start = time.time()
    while time.time() < start + SECONDS:
        work()
    print(json.dumps([start, time.time(), list(loaded_modules())]))
