"""Runs the examples of the manual and generates its tables. docs/README.md has the syntax."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The skill's reference has the same generated tables as the manual.
SKILL_FIELDS = ROOT / "skills/piton/references/fields.md"
