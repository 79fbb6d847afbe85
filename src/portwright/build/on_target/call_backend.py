"""Call one PEP 517 hook.

The first argument is a JSON file with the request, which is overwritten with the answer. The others
name the workarounds that are turned off. pyproject-hooks can't serve here: it gives the backend
paths of the machine that it runs on.
"""

import gc
import sys
from contextlib import nullcontext
from functools import reduce
from importlib import import_module

import workarounds
from import_cache import caching_file_status

gc.set_threshold(100_000)  # imports make many objects, and little garbage
workarounds.DISABLED.update(sys.argv[2:])
with caching_file_status():
    import json
    import os
    from pathlib import Path

    import compiler_spawn
    import direct_calls
    import parallel_compile
    import precompile
    import shell_scripts


def log_downloads(event: str, args: tuple[object, ...]) -> None:
    """Print each URL that urllib opens, since its errors name none."""
    if event == "urllib.Request":
        sys.stderr.write(f"portwright: downloading {args[0]}\n")


def main() -> None:
    """Import the backend, call the requested hook, and write the answer."""
    exchange = Path(sys.argv[1])
    del sys.argv[2:]
    request = json.loads(exchange.read_bytes())
    sys.path[:1] = [str(Path(folder).absolute()) for folder in request["backend_path"]]
    sys.addaudithook(log_downloads)
    if os.name == "nt":
        workarounds.apply(shell_scripts.NAME, shell_scripts.install)
    module, _, attributes = request["backend"].partition(":")
    names = filter(None, attributes.split("."))
    # A project's own backend may write modules as it is imported.
    with nullcontext() if request["backend_path"] else caching_file_status():
        backend = reduce(getattr, names, import_module(module))
        uses_setuptools = request["hook"] == "build_wheel" and "setuptools" in sys.modules
        if uses_setuptools and os.name != "nt":
            workarounds.apply(precompile.NAME, parallel_compile.install)
        elif uses_setuptools:
            compiler_spawn.install()
            workarounds.apply(direct_calls.NAME, direct_calls.install)
            workarounds.apply(precompile.NAME, precompile.install)
    gc.freeze()
    if request["hook"].startswith("get_requires") and not hasattr(backend, request["hook"]):
        result = []
    else:
        result = getattr(backend, request["hook"])(*request["args"])
    answer = {"result": result, "used": workarounds.USED, "skipped": workarounds.SKIPPED}
    exchange.write_text(json.dumps(answer), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except SystemExit as stop:
        # Python would print the message with nothing to tell it from the rest of the output.
        if isinstance(stop.code, str) and not stop.code.lower().lstrip().startswith("error"):
            stop.code = f"error: {stop.code.lstrip()}"
        raise
