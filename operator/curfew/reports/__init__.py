"""What is made from ledgers: a run's timeline, and timeouts to write."""


class ReportError(Exception):
    """There is nothing to report on. The text says why, and is fit to show."""
