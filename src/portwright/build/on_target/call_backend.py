"""Call one PEP 517 hook. The argument is a JSON file with the request, and takes the answer.

pyproject-hooks can't serve here: it gives the backend paths of the machine that it runs on.
"""

import gc
import sys
from contextlib import nullcontext, suppress
from functools import reduce
from importlib import import_module

from quick_imports import remembering_files

gc.set_threshold(100_000)  # imports make many objects, and little garbage
with remembering_files():
    import json
    import os
    from pathlib import Path

    import compile_ahead
    import direct_calls


def main() -> None:
    exchange = Path(sys.argv[1])
    request = json.loads(exchange.read_bytes())
    sys.path[:1] = [str(Path(folder).absolute()) for folder in request["backend_path"]]
    module, _, attributes = request["backend"].partition(":")
    names = filter(None, attributes.split("."))
    # A project's own backend may write modules as it is imported.
    with nullcontext() if request["backend_path"] else remembering_files():
        backend = reduce(getattr, names, import_module(module))
        if os.name == "nt" and request["hook"] == "build_wheel" and "setuptools" in sys.modules:
            direct_calls.install()
            with suppress(ImportError, AttributeError):
                compile_ahead.install()
    gc.freeze()
    if request["hook"].startswith("get_requires") and not hasattr(backend, request["hook"]):
        result = []
    else:
        result = getattr(backend, request["hook"])(*request["args"])
    exchange.write_text(json.dumps({"result": result}), encoding="utf-8")


if __name__ == "__main__":
    main()
