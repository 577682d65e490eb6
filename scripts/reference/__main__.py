"""Rewrites each reference page below its mark, and what the chart's schema takes from the code."""

from reference import ROOT, chart, pages

for name, text in pages.wanted().items():
    (ROOT / "docs" / name).write_text(text)
chart.SCHEMA.write_text(chart.wanted())
