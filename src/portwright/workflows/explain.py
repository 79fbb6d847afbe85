"""`explain`: what a finding's code, or one of Windows' error numbers, means."""

from __future__ import annotations

import re
from dataclasses import asdict

from portwright.loader.clean_windows import decode_status
from portwright.model.codes import Explanation
from portwright.model.findings import Failure, Report
from portwright.workflows.steps.codes import explanations, look_up

_NUMBER = re.compile(
    r"\[?(?:winerror\s*)?(?:(-?\d{1,10})|(?:0x)?([0-9a-f]{8})|0x([0-9a-f]{1,7}))\]?"
)
# A shell adds 128 to a signal's number, and Python puts a minus before it.
_SIGNALS = {
    4: "an illegal instruction",
    6: "an abort",
    7: "a bus error, as a library that is cut off causes",
    9: "a kill, often for want of memory",
    11: "a segmentation fault",
}
_NEXT = "`portwright doctor` with the module or program names the file at fault."


def error_number(text: str) -> int | None:
    match = _NUMBER.fullmatch(text.strip().lower())
    if not match or (match[2] and not re.match(r"0x|[c8]0", text.strip().lower())):
        return None
    return int(match[1]) if match[1] else int(match[2] or match[3], 16)


def _status(number: int) -> Explanation:
    if signal := _SIGNALS.get(number - 128) or _SIGNALS.get(-number):
        return Explanation(str(number), "Linux", f"It stands for {signal}.", _NEXT)
    code = f"WinError {number}" if 0 <= number < 2**16 else f"{number % 2**32:#010x}"
    if not (decoded := decode_status(number)):
        raise Failure("unknown-code", f"{code} is not a number that Portwright knows.", _NEXT)
    return Explanation(code, "Windows", f"It stands for {decoded[0]}.", f"{decoded[1]} {_NEXT}")


def explain_code(code: str | None = None) -> Report:
    """The report's `details` have `explanations`: this code's, or with none, every code's."""
    if code is None:
        entries = list(explanations().values())
    else:
        entries = [look_up(code) if (number := error_number(code)) is None else _status(number)]
    return Report(details={"explanations": list(map(asdict, entries))})
