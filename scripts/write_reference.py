"""Write docs/findings.md from the catalogue of codes: `python scripts/write_reference.py`."""

from itertools import groupby
from pathlib import Path

from portwright import explain_code

PAGE = Path(__file__).parents[1] / "docs/findings.md"
HEAD = """# Findings

`portwright explain CODE` prints the same entries. `scripts/write_reference.py` writes this page.
"""


def reference():
    lines = [HEAD]
    for topic, entries in groupby(explain_code().details["explanations"], lambda e: e["topic"]):
        lines += [f"## {topic}", "", "| Code | Means |", "|---|---|"]
        for entry in entries:
            text = f"**{entry['summary']}** {entry['detail']}".replace("|", "\\|")
            lines.append(f"| `{entry['code']}` | {text} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
