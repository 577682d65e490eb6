"""Which page has which reference."""

from reference import MARK, ROOT, api, flags, metrics, routes


def wanted() -> dict[str, str]:
    """Each page as it should be: its own text down to the mark, and then its reference."""
    references = {
        "flags.md": flags.sections(),
        "metrics.md": metrics.sections(),
        "routes.md": routes.sections(),
        "api.md": api.sections(["query", "regressions", "insights"], with_examples=True),
        "admin-api.md": api.sections(["admin", "operations"], with_examples=False),
    }
    pages = {}
    for name, parts in references.items():
        page = (ROOT / "docs" / name).read_text()
        pages[name] = page[: page.index(MARK)] + MARK + "".join(f"\n{p}\n" for p in parts if p)
    return pages
