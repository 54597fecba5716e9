"""The code in a page of the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE
    )


def saved_files(page):
    """{name: content} for each "Save this as `name`:"."""
    pattern = r"Save this as `([^`]+)`:\n\n```\w+\n(.*?)^```"
    return dict(re.findall(pattern, (DOCS / page).read_text(), re.DOTALL | re.MULTILINE))
