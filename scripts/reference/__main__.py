"""Rewrites each reference page below its mark."""

from reference import ROOT, pages

for name, text in pages.wanted().items():
    (ROOT / "docs" / name).write_text(text)
