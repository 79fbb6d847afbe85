# ruff: noqa: T201
import importlib
import sys
import zipfile
from pathlib import Path

del sys.path[0]  # the project's folder
wheel = zipfile.ZipFile(sys.argv[1])
own = {member.split("/")[0].partition(".")[0] for member in wheel.namelist()}
first: list[str] = []
packages: list[str] = []
extensions: list[str] = []
for member in wheel.namelist():
    *folders, file = member.split("/")
    name = file.partition(".")[0]
    if not all(part.isidentifier() for part in (*folders, name)):
        continue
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
# Without its __init__.py, the source of a package can't be imported in place of the wheel's.
for name in packages:
    if not name.startswith("test"):
        for parent in (".", "src"):
            Path(parent, name, "__init__.py").unlink(missing_ok=True)
