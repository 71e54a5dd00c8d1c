"""The reference in docs/config.md. Run this file with Python to write it again."""

import json
import re
from pathlib import Path

from harness_config import EvaluatorConfig
from harness_config.config import SETTINGS

PAGE = Path(__file__).parents[2] / "docs" / "config.md"


def up_to_date(page):
    rows = ["| Key | Short flag | Default | Meaning |", "|---|---|---|---|"]
    for key, default in EvaluatorConfig().to_public_dict().items():
        flag, text = SETTINGS[key].short_flag, default if isinstance(default, str) else None
        shown = "" if default in (None, {}, []) else f"`{text or json.dumps(default)}`"
        rows.append(f"| `{key}` | {f'`{flag}`' if flag else ''} | {shown} | {SETTINGS[key].help} |")
    table = "\n".join(["<!-- reference -->", *rows, "<!-- end -->"])
    page, found = re.subn("<!-- reference -->.*<!-- end -->", lambda _: table, page, flags=re.S)
    assert found
    return page


def test_the_reference_matches_the_fields():
    page = PAGE.read_text("utf-8")
    assert page == up_to_date(page), "run: python tests/config/test_reference.py"


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text("utf-8")), "utf-8")
