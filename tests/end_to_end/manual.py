"""Reading the manual's Markdown: its code blocks, commands, links and headings."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```\n", re.M | re.S)
SPAN = re.compile(r"`([^`]+)`")


@dataclass
class Block:
    language: str
    text: str

    def commands(self) -> list[str]:
        """With continued lines joined, and without comments."""
        lines = self.text.replace("\\\n", " ").splitlines()
        commands = [" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in lines]
        return [command for command in commands if command]


def blocks(page: Path) -> list[Block]:
    return [Block(*parts) for parts in BLOCK.findall(page.read_text(encoding="utf-8"))]


def commands(page: Path) -> list[str]:
    return [line for block in blocks(page) if block.language == "sh" for line in block.commands()]


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def spans(page: Path) -> list[str]:
    """What stands between backticks."""
    return [" ".join(span.split()) for span in SPAN.findall(prose(page))]


def links(page: Path) -> list[str]:
    """The targets within the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", SPAN.sub("", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    counts: Counter[str] = Counter()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        text = re.sub(r"\]\([^)]*\)", "", heading).lower()
        counts[re.sub(r"[^\w -]", "", text).replace(" ", "-")] += 1
    return {f"{name}-{i}" if i else name for name, count in counts.items() for i in range(count)}
