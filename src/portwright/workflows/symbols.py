"""`symbols`: an artifact's symbols as a side file, and the source lines of a user's crash."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from portwright.build.symbol_files import build_ids_in, is_binary, symbol_stores
from portwright.formats.archive import unpack
from portwright.host.os_errors import file_errors
from portwright.model.events import Progress
from portwright.model.findings import Artifact, Failure, Report, no_such
from portwright.model.wording import truncated_list
from portwright.runners.crash_reports import NativeFrame
from portwright.verify.symbols import Symbols
from portwright.workflows.shared.context import Access, StrPath, open_context
from portwright.workflows.shared.delivery import check_out

_ADDRESS = re.compile(r"(?i)(?:(.+)\+)?(?:0x)?([\da-f]{1,16})")


def _no_symbols(name: str) -> Failure:
    return Failure(
        "no-symbols",
        f"No symbols were found for this build of {name}.",
        "`build` keeps them in .portwright beside what it built. Put that folder, or the "
        ".symbols.zip file, beside it, or build the same source again with the same Portwright. "
        "A build for macOS has none.",
    )


def _frame(address: str, binaries: Sequence[Path], folder: Path) -> NativeFrame:
    """Read MODULE+OFFSET. The module may be left out if there is only one."""
    match = _ADDRESS.fullmatch(address.strip())
    if not match:
        hint = "Write the module and its hexadecimal offset, as in demo.pyd+0x13d7."
        raise Failure("bad-offset", f"{address!r} is not an address.", hint)
    ending = "/" + (match[1] or "").replace("\\", "/").rpartition("site-packages/")[2].lower()
    named = [file for file in binaries if not match[1] or str(file).lower().endswith(ending)]
    named = named or [file for file in binaries if ending.endswith(f"/{file.name.lower()}")]
    if len(named) != 1:
        choices = [file.relative_to(folder).as_posix() for file in named or binaries]
        message = f"{address!r} names {'several' if named else 'none'} of the artifact's binaries."
        hint = f"Write MODULE+OFFSET, with one of {truncated_list(choices, 8)}."
        raise Failure("bad-offset", message, hint)
    return NativeFrame(named[0], int(match[2], 16), is_call=False)


def _places(symbols: Symbols, folder: Path, addresses: Sequence[str]) -> list[dict[str, object]]:
    """Look up addresses in the binaries of an unpacked artifact."""
    binaries = [file for file in sorted(folder.rglob("*")) if file.is_file() and is_binary(file)]
    rows: list[dict[str, object]] = []
    for place in symbols.locate([_frame(address, binaries, folder) for address in addresses]):
        assert place.frame.module
        if not place.has_symbols:
            raise _no_symbols(place.frame.module.name)
        address = f"{place.frame.module.name}+{place.frame.offset:#x}"
        rows.append(
            {"address": address, "function": place.function, "file": place.file, "line": place.line}
        )
    return rows


def read_symbols(
    artifact: StrPath,
    addresses: Sequence[str] = (),
    *,
    out: StrPath | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Look up addresses in the symbols of a wheel or an archive, or copy those into `out`.

    The report's artifact is the file of symbols. Its `details` have `places`, with the innermost
    function of each address first.
    """
    path = Path(artifact)
    if not path.is_file():
        raise no_such("file", path)
    with open_context(access, progress) as context, context.cache.scratch() as folder:
        unpack(path, folder)
        own = build_ids_in(folder)
        stores = symbol_stores(path)
        file = next((each for each in stores if own & Symbols(context, [each]).build_ids()), None)
        if not file:
            raise _no_symbols(path.name)
        places = _places(Symbols(context, [file]), folder, addresses)
    if out is not None and Path(out).resolve() != file.parent.resolve():
        check_out(Path(out))
        with file_errors(Path(out)):
            Path(out).mkdir(parents=True, exist_ok=True)
            file = Path(shutil.copy(file, out))
    return Report(artifacts=(Artifact(file),), details={"places": places})
