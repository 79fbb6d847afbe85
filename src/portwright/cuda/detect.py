"""Detect this machine's NVIDIA driver and GPUs."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_NVML = "nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1"
_NVML_SUCCESS = 0
_NVML_STRING_SIZE = 96  # NVML_DEVICE_NAME_V2_BUFFER_SIZE, which also holds a driver's version
_SMI_TIMEOUT_SECONDS = 20
# Such as "550.54.14, Tesla T4, 7.5". The compute capability may be absent.
_SMI_ROW = re.compile(r"^(\d+(?:\.\d+)+), *([^,\r\n]+)(?:, *(\d+)\.(\d+))?", re.MULTILINE)


@dataclass(frozen=True)
class Gpu:
    """One GPU, with its compute capability if the driver reports it."""

    name: str
    capability: tuple[int, int] | None


@dataclass(frozen=True)
class NvidiaSystem:
    """The version of the installed driver, and the GPUs that it sees."""

    driver: str
    gpus: tuple[Gpu, ...]


def _read_gpu(nvml: ctypes.CDLL, number: int) -> Gpu | None:
    device = ctypes.c_void_p()
    if nvml.nvmlDeviceGetHandleByIndex_v2(number, ctypes.byref(device)) != _NVML_SUCCESS:
        return None
    buffer = ctypes.create_string_buffer(_NVML_STRING_SIZE)
    name = "GPU"
    if nvml.nvmlDeviceGetName(device, buffer, _NVML_STRING_SIZE) == _NVML_SUCCESS:
        name = buffer.value.decode(errors="replace")
    major, minor = ctypes.c_int(), ctypes.c_int()
    status = nvml.nvmlDeviceGetCudaComputeCapability(
        device, ctypes.byref(major), ctypes.byref(minor)
    )
    return Gpu(name, (major.value, minor.value) if status == _NVML_SUCCESS else None)


def _from_nvml() -> NvidiaSystem | None:
    nvml = ctypes.CDLL(_NVML)
    if nvml.nvmlInit_v2() != _NVML_SUCCESS:
        return None
    try:
        driver = ctypes.create_string_buffer(_NVML_STRING_SIZE)
        if nvml.nvmlSystemGetDriverVersion(driver, _NVML_STRING_SIZE) != _NVML_SUCCESS:
            return None
        count = ctypes.c_uint()
        if nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)) != _NVML_SUCCESS:
            return None
        gpus = [_read_gpu(nvml, number) for number in range(count.value)]
        return NvidiaSystem(driver.value.decode(errors="replace"), tuple(filter(None, gpus)))
    finally:
        nvml.nvmlShutdown()


def _from_nvidia_smi() -> NvidiaSystem | None:
    program = shutil.which("nvidia-smi")
    program_files = os.environ.get("PROGRAMW6432")
    if not program and program_files:
        # Windows drivers that are not DCH drivers keep it and NVML here, off the search path.
        program = shutil.which("nvidia-smi", path=Path(program_files, "NVIDIA Corporation/NVSMI"))
    if not program:
        return None
    # Drivers before 510 reject the whole query if it asks for the compute capability.
    for fields in ("driver_version,name,compute_cap", "driver_version,name"):
        command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
        result = subprocess.run(
            command, capture_output=True, timeout=_SMI_TIMEOUT_SECONDS, check=False
        )
        rows = _SMI_ROW.findall(result.stdout.decode(errors="replace"))
        if rows and result.returncode == 0:
            gpus = [
                Gpu(name, (int(major), int(minor)) if major else None)
                for _, name, major, minor in rows
            ]
            return NvidiaSystem(driver=rows[0][0], gpus=tuple(gpus))
    return None


def detect_nvidia() -> NvidiaSystem | None:
    """Ask NVML, and then nvidia-smi. Return None if no driver responds."""
    for query in (_from_nvml, _from_nvidia_smi):
        # ctypes raises AttributeError for a function that an old NVML doesn't export.
        with suppress(OSError, AttributeError, subprocess.TimeoutExpired):
            system = query()
            if system and re.fullmatch(r"\d+(\.\d+)*", system.driver):
                return system
    return None
