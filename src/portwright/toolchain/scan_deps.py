"""Do the work of clang-scan-deps for CMake: say which C++ modules a file provides and imports."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections.abc import Sequence

TOOL = "clang-scan-deps"
_DIRECTIVE = re.compile(
    r"(?m)^[^\S\n]*(export\s+)?(module|import)\s*([\w.]*)\s*(:\s*[\w.]+)?\s*(?:\[\[.*)?;"
)


def preprocess_command(args: Sequence[str]) -> tuple[list[str], str]:
    """Turn the tool's arguments into a command that preprocesses, and name the object to come."""
    command = [arg for arg in args[args.index("--") + 1 :] if arg != "-c"]
    position = command.index("-o")
    return [*command[:position], *command[position + 2 :], "-E", "-P"], command[position + 1]


def describe_modules(code: str, output: str) -> str:
    """Describe preprocessed code in the format of P1689."""
    module = ""
    provides, requires = [], []
    for exported, directive, name, partition in _DIRECTIVE.findall(code):
        full = (name or module) + "".join(partition.split())
        if directive == "import":
            requires.append({"logical-name": full})
        elif name:  # and not `module;` or `module :private;`
            module = name
            if exported or partition:
                provides.append({"logical-name": full, "is-interface": bool(exported)})
            else:  # an implementation imports its interface without saying so
                requires.append({"logical-name": full})
    rule = {"primary-output": output, "provides": provides, "requires": requires}
    return json.dumps({"version": 1, "revision": 0, "rules": [rule]})


def main(*args: str) -> int:
    """Run as a program, for a build on this machine."""
    command, output = preprocess_command(args)
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    sys.stdout.write(describe_modules(result.stdout.decode(errors="replace"), output))
    return result.returncode
