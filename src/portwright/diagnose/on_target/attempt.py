"""Import a module or load a library, logging each step so that a crash leaves a trail.

This runs on Python 3.6 and later. It imports nothing native that the attempt might not.
"""

import importlib
import importlib.machinery
import os
import sys
import traceback
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

KIND, NAME, TRAIL = sys.argv[1:]
trail = open(TRAIL, "w")  # noqa: PTH123, SIM115
failures: "list[tuple[str, BaseException]]" = []


def note(event: str, **values: object) -> None:
    """Log an event at once, as a Python literal, since json would load a native module."""
    trail.write(ascii(dict(values, event=event)) + "\n")
    trail.flush()


def mapped() -> "list[str]":
    """Return the libraries that the process has loaded."""
    try:
        if sys.platform == "win32":
            import ctypes

            kernel = ctypes.WinDLL("kernel32")
            size = ctypes.c_ulong()
            handles = (ctypes.c_void_p * 4096)()
            text = ctypes.create_unicode_buffer(32768)
            process = ctypes.c_void_p(-1)  # this process
            kernel.K32EnumProcessModules(
                process, handles, ctypes.sizeof(handles), ctypes.byref(size)
            )
            named = (
                h
                for h in handles
                if h and kernel.GetModuleFileNameW(ctypes.c_void_p(h), text, 32768)
            )
            return [text.value for _ in named]
        if sys.platform == "darwin":
            import ctypes

            dyld = ctypes.CDLL(None)
            dyld._dyld_get_image_name.restype = ctypes.c_char_p
            images = map(dyld._dyld_get_image_name, range(dyld._dyld_image_count()))
            return [os.fsdecode(name) for name in images if name]
        with open("/proc/self/maps", errors="surrogateescape") as maps:  # noqa: PTH123
            rows = [line.rstrip("\n").split(None, 5) for line in maps]
        return list(dict.fromkeys(row[5] for row in rows if row[5:] and "x" in row[1]))
    except (OSError, ImportError, AttributeError):
        return []


def state() -> "dict[str, object]":
    return {"mapped": mapped(), "search": os.environ.get("PATH", "")}


def watched(step: "Any") -> "Any":
    """Wrap a step of ExtensionFileLoader so that it logs its start, failure and end."""

    def watching(loader: "Any", argument: object) -> object:
        note("loading", path=loader.path)
        try:
            return step(loader, argument)
        except BaseException as error:
            failures.append((loader.path, error))
            note("failed", path=loader.path, step=step.__name__, error=str(error), **state())
            raise
        finally:
            note("left", path=loader.path)

    return watching


def hook(event: str, arguments: "tuple[Any, ...]") -> None:
    """Log the audit events that change or use the library search."""
    if event == "os.add_dll_directory":
        note("added", path=str(arguments[0]))
    elif event == "ctypes.dlopen" and arguments[0]:
        note("opening", path=os.fsdecode(arguments[0]))


def watch_ctypes(module: "Any") -> None:
    """Log each library that ctypes fails to load, whether or not the package goes on."""
    load = module.CDLL.__init__

    def watching(self: object, name: "Any", *arguments: object, **options: object) -> None:
        try:
            load(self, name, *arguments, **options)
        except OSError as error:
            if name:
                note("unopened", path=os.fsdecode(name), error=str(error), **state())
            raise
        if name:
            note("opened", path=os.fsdecode(name))

    module.CDLL.__init__ = watching


def watch_searches(module: "Any") -> None:
    """Log the result of each call of find_library."""
    search = module.find_library

    def find_library(name: str) -> object:
        found = search(name)
        note("searched", name=str(name), found=bool(found))
        return found

    module.find_library = find_library


PATCHES = {"ctypes": watch_ctypes, "ctypes.util": watch_searches}


class AfterImport:
    """A finder and loader that patches ctypes when, and only if, the package imports it."""

    def __init__(self, loader: "Any" = None) -> None:
        self.loader = loader

    def find_spec(self, name: str, path: "Any", target: object = None) -> "Any":
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in PATCHES else None
        if spec:
            spec.loader = AfterImport(spec.loader)  # type: ignore[assignment]
        return spec

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        # The embedded Python's zipimporter has no exec_module before 3.10.
        exec(self.loader.get_code(module.__name__), module.__dict__)
        PATCHES[module.__name__](module)


def show_warning(message: object, category: type, path: str, line: int, *rest: object) -> None:
    note("warned", text=str(message), category=category.__name__, path=path, line=line)


def imported() -> "list[str]":
    return sorted({name.partition(".")[0] for name in list(sys.modules)})


def describe(error: BaseException) -> None:
    """Log an exception, and what its chain and traceback show about its cause."""
    chain: list[BaseException] = [error]
    while len(chain) < 50 and (chain[-1].__cause__ or chain[-1].__context__):
        chain.append(chain[-1].__cause__ or chain[-1].__context__ or error)
    frames = [f for link in chain for f, _ in traceback.walk_tb(link.__traceback__)]
    opened = [f.f_locals.get("name") for f in frames if f.f_globals.get("__name__") == "ctypes"]
    packages = [str(f.f_globals.get("__name__")).partition(".")[0] for f in frames]
    own = (__file__, os.path.join("ctypes", "__init__.py"))  # noqa: PTH118
    trace = traceback.extract_tb(error.__traceback__)
    places = [f for f in trace if "importlib" not in f.filename and not f.filename.endswith(own)]
    # A package may replace the error that names the module with one of its own.
    lost = [e.name for e in chain if isinstance(e, ModuleNotFoundError) and e.name]
    note(
        "raised",
        error=type(error).__name__ + ": " + str(error),
        texts=[str(link) for link in chain],
        absent=lost[0]
        if lost and (isinstance(error, ImportError) or lost[0] in str(error))
        else None,
        blamed=[path for path, e in failures if e in chain or (str(e) and str(e) in str(error))],
        opened=[str(name) for name in opened if name],
        place=[places[-1].filename, places[-1].lineno] if places else None,
        packages=packages,
        imported=imported(),
        sys_path=[str(entry) for entry in sys.path],
        numpy=str(getattr(sys.modules.get("numpy"), "__version__", "")),
        **state(),
    )


def main() -> None:
    for name in ("create_module", "exec_module"):
        loader = importlib.machinery.ExtensionFileLoader
        setattr(loader, name, watched(getattr(loader, name)))
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(hook)
    sys.meta_path.insert(0, AfterImport())
    for name, patch in PATCHES.items():
        if name in sys.modules:  # a .pth file may have imported it
            patch(sys.modules[name])
    warnings.showwarning = show_warning  # type: ignore[assignment]
    del sys.argv[1:]
    # An embedded Python has its standard library there, and not this script's folder.
    if not (getattr(sys.flags, "safe_path", False) or sys.flags.isolated):
        sys.path[0] = ""  # as `python -c` has it
    try:
        if KIND == "module":
            module = importlib.import_module(NAME)
            folders = list(getattr(module, "__path__", []))
            note(
                "done",
                path=getattr(module, "__file__", None),
                folders=folders,
                imported=imported(),
                **state(),
            )
        else:
            importlib.import_module("ctypes").CDLL(NAME)
            note("done", path=NAME, folders=[], imported=[], **state())
    except BaseException as error:
        describe(error)
    sys.stderr.flush()
    os._exit(0)  # a thread that the package started must not keep us waiting


main()
