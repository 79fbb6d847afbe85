"""Explains why this package's native code can't be loaded. Added by `portwright guard`."""

import os
import sys

# Importing typing would slow the import of the package.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

# What the package needs, as read from its binaries. Paths start from site-packages.
FACTS: "dict[str, Any]" = {}
_LOADER_WORDS = (
    "load failed",
    "could not find module",
    "winerror 1",
    "shared object",
    "shared library",
    "undefined symbol",
    "not found (required by",
    "library not loaded",
    "(no such file)",
    "image not found",
)
_DRIVER_WORDS = (
    "cuda error",
    "cudaerror",
    "cuda_error",
    "cuda driver",
    "driver version",
    "nvidia driver",
    "libcuda.so",
    "undefined symbol: cu",
    "specified procedure",
)
_site = os.path.abspath(__file__)
for _ in __name__.split("."):
    _site = os.path.dirname(_site)


def _load(name: str) -> "Any":
    """Load a library with ctypes, or return None."""
    import ctypes

    try:
        # On Windows, by the search that an extension module's libraries get.
        return ctypes.CDLL(name)
    except OSError:
        return None


def _preload() -> None:
    """Load libraries from NVIDIA's wheels, which the loader doesn't search."""
    for relative in FACTS["preload"]:
        paths = (os.path.abspath(os.path.join(root, relative)) for root in [_site, *sys.path])
        path = next(filter(os.path.isfile, paths), None)
        folder = os.path.dirname(path) if path else None
        if sys.platform == "win32" and folder and folder not in os.environ.get("PATH", ""):
            os.add_dll_directory(folder)
            os.environ["PATH"] = folder + os.pathsep + os.environ.get("PATH", "")  # for cuDNN
        toolkit = os.environ.get("CUDA_PATH")
        if not path and toolkit:
            places = ("bin", "bin/x64", "lib64")
            paths = (os.path.join(toolkit, p, os.path.basename(relative)) for p in places)
            path = next(filter(os.path.isfile, paths), None)
        if path:
            _load(os.path.abspath(path))


def _driver_cause() -> "str | None":
    """Explain a missing or outdated NVIDIA driver, if that is the problem."""
    import ctypes

    toolkit, needed = FACTS["cuda"]
    driver = _load("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    advice = f"Install NVIDIA's driver {needed} or later, or a build for "
    if not driver:
        return f"It is for CUDA {toolkit}, and there is no NVIDIA driver. {advice}the CPU."
    version = ctypes.c_int()  # 12040 stands for 12.4
    failed = driver.cuDriverGetVersion(ctypes.byref(version))
    if failed or version.value // 1000 >= int(float(toolkit)):
        return None
    has = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return (
        f"The NVIDIA driver is too old: it supports CUDA {has}, and this build is for CUDA "
        f"{toolkit}. {advice}CUDA {has}."
    )


def _causes(error: "Any", binary: str) -> "Iterator[str]":
    """Yield a sentence for each missing library or driver that accounts for an error."""
    text = ""
    for _ in range(20):  # a chain of errors may be a loop
        if not error:
            break
        text += f" {error}".lower()
        error = error.__cause__ or error.__context__
    of_loader = any(words in text for words in _LOADER_WORDS)
    for name, (users, place, advice) in FACTS["libraries"].items() if of_loader else ():
        # The other loaders name what they miss, and have ways to find things that ctypes lacks.
        if (binary in users or not binary) and (os.name == "nt" or name.lower() in text):
            present = os.path.isfile(os.path.join(_site, place)) if place else _load(name)
            if not present:
                yield f"{place or name} is missing. {advice}"
    if FACTS["cuda"] and any(word in text for word in _DRIVER_WORDS):
        yield from filter(None, [_driver_cause()])


def explain(error: Exception, binary: str = "") -> None:
    """Raise an error of the same kind that names the cause, if one is found."""
    if getattr(error, "explained", False):
        return
    try:
        causes = list(_causes(error, binary))
    except Exception:  # ctypes may be missing, and the original error matters more
        return
    if causes:
        kind = next((k for k in (OSError, RuntimeError) if isinstance(error, k)), ImportError)
        clearer = kind(f"{FACTS['release']} can't be loaded.\n  " + "\n  ".join(causes))
        vars(clearer)["explained"] = True
        raise clearer from error


def _watched(spec: "Any", binary: str) -> "Any":
    """Make a module's loader explain its errors."""

    def watch_step(name: str) -> None:
        def run(argument: object) -> object:
            delattr(spec.loader, name)  # restores the loader's own method
            try:
                return getattr(spec.loader, name)(argument)
            except Exception as error:
                explain(error, binary)
                raise

        setattr(spec.loader, name, run)

    watch_step("create_module")
    watch_step("exec_module")
    return spec


class _GuardFinder:
    """Delegates to the other finders, and watches this package's extension modules load."""

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        binary = FACTS["modules"].get(name)
        if not binary:
            return None
        file = os.path.join(_site, binary)
        if name == __package__:  # it is hidden by the package that stands in front of it
            machinery = sys.modules["_frozen_importlib_external"]  # importlib's, at no cost
            return _watched(machinery.spec_from_file_location(name, file), binary)
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            spec = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                is_own = type(spec.loader).__name__ == "ExtensionFileLoader"
                return _watched(spec, binary) if is_own else spec
        if not os.path.exists(file):
            message = f"{binary} is missing. Reinstall {FACTS['release']}."
            raise ModuleNotFoundError(message, name=name)
        return None


def load_in_place_of(name: str) -> None:
    """Import a top-level extension module in place of the package that shadows it."""
    spec = _GuardFinder.find_spec(name)
    del sys.modules[name], sys.modules[__name__]
    module = sys.modules["_frozen_importlib"].module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)


def watch() -> None:
    """Preload the package's libraries, and start watching its extension modules."""
    if _GuardFinder not in sys.meta_path:
        _preload()
        sys.meta_path.insert(0, _GuardFinder)
