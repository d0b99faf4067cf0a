"""What the manual links to, names and quotes is really there."""

import ast
import re

import pytest

from tests.support.gateway import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [path for package in ("app", "engines", "storage") for path in (ROOT / package).rglob("*.py")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def strings(source):
    """With … for each part that is filled in."""
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield re.sub(r"%[sdg]", "…", node.value)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", prose(ROOT / "README.md")))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_files_that_the_manual_names_exist():
    pattern = r"`((?:app|engines|storage|tests|benchmarks|deploy|requirements|examples)/[\w./-]*)`"
    named = {path for page in PAGES for path in re.findall(pattern, prose(page))}
    assert named
    assert not [path for path in sorted(named) if not (ROOT / path).exists()]


def test_the_pages_that_the_source_names_exist():
    named = {path for source in SOURCES for path in re.findall(r"docs/[\w-]+\.md", source.read_text())}
    assert not [path for path in named if not (ROOT / path).exists()]


def test_troubleshooting_quotes_the_source():
    rows = re.findall(r"^\| (`.*?`) \|", prose(ROOT / "docs/troubleshooting.md"), re.MULTILINE)
    quoted = [message for row in rows for message in re.findall(r"`(.*?)`", row)]
    written = "\n".join(text for source in SOURCES for text in strings(source))
    assert quoted
    assert not [message for message in quoted if message not in written]
