"""A certificate authority that lives for one run, and that only its agent trusts."""

import ssl
from functools import lru_cache
from pathlib import Path

import msgspec
import trustme

from curfew.files import replace_file

_HOSTS_KEPT = 256


class Authority:
    def __init__(self, home: Path, bundle: Path, others: ssl.SSLContext) -> None:
        """It writes `bundle` for the agent. Many clients take only one file, so that has those of `others` too."""
        kept = home / "authority.json"
        if not kept.exists():
            made = trustme.CA(organization_name="Curfew", organization_unit_name="One run's fence")
            bundle.write_bytes(b"\n".join([made.cert_pem.bytes(), *_trusted_by(others)]))
            bundle.chmod(0o644)
            replace_file(kept, [made.cert_pem.bytes(), made.private_key_pem.bytes()])
        self._authority = trustme.CA.from_pem(*msgspec.json.decode(kept.read_bytes(), type=tuple[bytes, bytes]))
        self.context_for = lru_cache(_HOSTS_KEPT)(self._context_for)

    def _context_for(self, host: str) -> ssl.SSLContext:
        """Raises ValueError for a name that no certificate can have."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        self._authority.issue_cert(host).configure_cert(context)
        return context


def _trusted_by(context: ssl.SSLContext) -> set[bytes]:
    listed = {ssl.DER_cert_to_PEM_cert(one).encode() for one in context.get_ca_certs(binary_form=True)}
    # OpenSSL reads its folder only on demand, so a context lists none of those. Ubuntu 22.04 has no others.
    folder = ssl.get_default_verify_paths().capath
    hashed = Path(folder).glob("*.[0-9]") if folder else ()
    return listed | {file.read_bytes() for file in hashed if file.exists()}
