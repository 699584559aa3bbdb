"""Draws the archive's pages."""

from curfew.archive.ui.filters import Filters
from curfew.reports.page import templates


def page(template: str, filters: Filters, **found: object) -> str:
    return templates(__package__).get_template(template).render(filters=filters, zone=filters.time_zone, **found)


def error_page(text: str) -> str:
    return page("error.html", Filters(), text=text)
