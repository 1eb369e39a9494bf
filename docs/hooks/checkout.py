"""Brings the README, and whatever else the pages link to outside `docs/`, into the site.

Links are written for the checkout. The site has one folder in place of its root and `docs/`.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
PREFIX = r"(?<=\]\()(?:\.\./|docs/)"


def on_files(files, config):
    linked = re.findall(r"\]\((?!\w+:)([^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    for page in files.documentation_pages():
        linked += re.findall(r"\]\(\.\./([^)#]+)", page.content_string)
    for path in sorted({"README.md", *linked}):
        if (ROOT / path).is_file() and not path.startswith("docs/"):
            files.append(File.generated(config, path, abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown, **_):
    return re.sub(PREFIX, "", markdown)
