"""`explain`: describe a finding's code or a Windows error number."""

from __future__ import annotations

import re
from dataclasses import asdict

from portwright.loader.clean_windows import decode_status
from portwright.model.codes import Explanation
from portwright.model.findings import Failure, Report
from portwright.workflows.shared.codes import explanations, find_explanation

# A number as error messages print it, such as [WinError 126], -1073741515 or 0xc0000135.
_ERROR_NUMBER = re.compile(
    r"""
    \[? (?:winerror\s*)?
    (?: (?P<decimal>-?\d{1,10})
      | (?:0x)?(?P<long_hex>[0-9a-f]{8})
      | 0x(?P<short_hex>[0-9a-f]{1,7})
    )
    \]?
    """,
    re.VERBOSE,
)
_SIGNALS = {
    4: "an illegal instruction",
    6: "an abort",
    7: "a bus error, which a truncated library can cause",
    9: "a kill, often because memory ran out",
    11: "a segmentation fault",
}
_DOCTOR_HINT = "Run `portwright doctor` with the module or program to find the file at fault."


def error_number(text: str) -> int | None:
    """Parse an exit status or a Windows error number. Return None for any other string."""
    text = text.strip().lower()
    match = _ERROR_NUMBER.fullmatch(text)
    if not match:
        return None
    if match["decimal"]:
        return int(match["decimal"])
    # Without 0x, eight hex digits may be a name. Windows' statuses start with c0 or 80.
    if match["long_hex"] and not text.startswith(("0x", "c0", "80")):
        return None
    return int(match["long_hex"] or match["short_hex"], 16)


def _explain_number(number: int) -> Explanation:
    # A shell reports a signal as 128 plus its number, and Python as its negative.
    if signal := _SIGNALS.get(number - 128) or _SIGNALS.get(-number):
        return Explanation(str(number), "Linux", f"It stands for {signal}.", _DOCTOR_HINT)
    # A WinError has 16 bits. A status has 32, and is often printed as a signed number.
    code = f"WinError {number}" if 0 <= number < 2**16 else f"{number % 2**32:#010x}"
    decoded = decode_status(number)
    if not decoded:
        raise Failure("unknown-code", f"{code} is not a known error number.", _DOCTOR_HINT)
    meaning, cause = decoded
    return Explanation(code, "Windows", f"It stands for {meaning}.", f"{cause} {_DOCTOR_HINT}")


def explain_code(code: str | None = None) -> Report:
    """Explain a finding's code or an error number, or with no argument every code.

    The report's `details` have the key `explanations`.
    """
    if code is None:
        entries = list(explanations().values())
    else:
        number = error_number(code)
        entries = [find_explanation(code) if number is None else _explain_number(number)]
    return Report(details={"explanations": list(map(asdict, entries))})
