"""Wine 8 aborts in CopyFile2. Without it, shutil copies files the portable way."""

import sys

vars(sys.modules.get("_winapi") or __import__("_winapi")).pop("CopyFile2", None)
