# ruff: noqa: T201
import importlib
import sys
import zipfile
from pathlib import Path


def remove_source(path: str, installed: bytes) -> None:
    """Keep a file of the checkout from being imported in place of the wheel's."""
    for root in [Path(), *Path().glob("*/"), *Path().glob("*/*/")]:
        source = root / path
        if source.is_file() and not any(part.startswith("test") for part in source.parts):
            is_copy = source.read_bytes().splitlines() == installed.splitlines()
            if is_copy or str(root) in (".", "src"):
                source.unlink()


del sys.path[0]  # the project's folder
wheel = zipfile.ZipFile(sys.argv[1])
own = {member.split("/")[0].partition(".")[0] for member in wheel.namelist()}
regular = {member.partition("/__init__.")[0] for member in wheel.namelist()}
first: list[str] = []
packages: list[str] = []
extensions: list[str] = []
for member in wheel.namelist():
    *folders, file = member.split("/")
    name = file.partition(".")[0]
    if not all(part.isidentifier() for part in (*folders, name)):
        continue
    # Only a package or module that is in no other package can be found in the wrong place.
    outer = folders[:-1] if name == "__init__" else folders
    parents = ("/".join(outer[: depth + 1]) for depth in range(len(outer)))
    is_script = bool(folders) and file.endswith(".py") and name != "__init__"  # as in examples/
    if file.endswith((".py", ".pyd", ".so")) and not is_script and regular.isdisjoint(parents):
        remove_source("/".join([*folders, f"{name}.py"]), wheel.read(member))
    if file == "__init__.py" and len(folders) == 1:
        packages += folders
    elif file.endswith((".pyd", ".so")):
        code = wheel.read(member)
        if b"c10.dll" in code or b"libc10.so" in code:
            first = ["torch"]  # it loads the libraries that its extensions need
        if f"PyInit_{name}".encode() in code or f"PyModExport_{name}".encode() in code:
            extensions.append(".".join([*folders, name]))
for name in first + packages + extensions:
    try:
        print(importlib.import_module(name), flush=True)
    except ImportError as error:
        # An optional part may need a project that the wheel doesn't require, or NVIDIA's driver.
        absent = (error.name or "").partition(".")[0]
        is_foreign = absent not in own and absent not in sys.stdlib_module_names
        is_optional = isinstance(error, ModuleNotFoundError) and is_foreign and name in extensions
        if not is_optional and "libcuda.so" not in str(error):
            raise
        print(f"::warning::{name} is not verified: {error}")
if not packages + extensions:
    print("::warning::The wheel has no package or extension module to import.")
