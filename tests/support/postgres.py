"""A real PostgreSQL from conda-forge, on loopback."""

import os
import secrets
import signal
import subprocess
from pathlib import Path

import psycopg

from tests.support import programs
from tests.support.daemon import Daemon, free_port

PASSWORD = "not-for-any-log"


class Postgres(Daemon):
    """`stop` and `start` make an outage."""

    def __init__(self, home: Path, *settings: str):
        folder, self._port = programs.fetch("postgresql=17"), free_port()
        # It refuses to run as root, so root lends it another name.
        as_user = ["unshare", "--map-user=nobody", "--map-group=65534"] if os.geteuid() == 0 else []
        (home / "password").write_text(PASSWORD)
        options = "--username=curfew", "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-sync"
        subprocess.run([*as_user, folder / "initdb", *options, "data"], cwd=home, check=True, stdout=subprocess.DEVNULL)
        settings = "listen_addresses=127.0.0.1", f"port={self._port}", "unix_socket_directories=", *settings
        command = *as_user, folder / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)
        super().__init__(home / "postgres.log", *command, stop_with=signal.SIGINT)

    def start(self) -> None:
        super().start()
        self.until(self._answers, "PostgreSQL")

    def new_database(self) -> str:
        """Its URL."""
        name = f"archive_{secrets.token_hex(4)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database: str) -> str:
        return f"postgresql://curfew:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def _answers(self) -> bool:
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
