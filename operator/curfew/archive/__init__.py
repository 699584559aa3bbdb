"""The optional record keeper: it keeps runs and their ledgers after their pods are gone. No run waits for it.

`collector` and `follower` read the cluster, and `writer` stores what they read. `usage` and `runs` answer the
`questions` that commands ask through `access`, and `ui` draws the page. With no cluster, `local_runs` reads the
records of `curfew run`. A team asks about its own namespace through the `door`. Only PostgreSQL needs
the extra `curfew[archive]`.
"""

from curfew.reports import ReportError


class ArchiveError(ReportError):
    """The archive cannot be opened, reached or written. The text says why, and is fit to show."""


class NoArchive(ArchiveError):
    """The cluster has none, or none that this user may read."""


class NotAReader(NoArchive):
    """This user may not read the whole archive."""
