"""Certificate authorities for one test, and their files as Kubernetes would mount them."""

import datetime
import ipaddress
import itertools
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.support.signing import new_key

PEM = serialization.Encoding.PEM
LOOPBACK = ipaddress.ip_address("127.0.0.1")

_serials = itertools.count(1)


class Credentials(NamedTuple):
    """In PEM: whom to trust, and what to present."""

    ca: bytes
    key: bytes | None = None
    certificate: bytes | None = None


class Authority:
    def __init__(self, parent=None):
        self._key = new_key()
        self._name = x509.Name.from_rfc4514_string(f"CN=authority {next(_serials)}")
        is_authority = x509.BasicConstraints(ca=True, path_length=None)
        own = (parent or self)._sign(self._name, self._key, is_authority)
        self.root = parent.root if parent else own
        self._chain = own if parent else b""

    def _sign(self, name, key, extension, days=1):
        end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days)
        start = end - datetime.timedelta(2)
        builder = x509.CertificateBuilder(
            self._name, name, key.public_key(), next(_serials), start, end
        )
        signed = builder.add_extension(extension, False).sign(self._key, hashes.SHA256())
        return signed.public_bytes(PEM)

    def issue(self, host=None, days=1, key=None):
        """For a DNS name, or else for 127.0.0.1. It expires in `days`."""
        key = key or new_key()
        names = [x509.DNSName(host) if host else x509.IPAddress(LOOPBACK)]
        subject = x509.Name.from_rfc4514_string("CN=test")
        certificate = self._sign(subject, key, x509.SubjectAlternativeName(names), days)
        private = key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return Credentials(self.root, private, certificate + self._chain)


class Mount:
    """A Secret's volume: each file is a link through `..data`, which one rename replaces."""

    def __init__(self, folder, credentials):
        self._folder = folder
        self.ca, self.key, self.certificate = (
            str(folder / name) for name in ("ca.crt", "tls.key", "tls.crt")
        )
        self.replace(credentials)
        for name in ("ca.crt", "tls.key", "tls.crt"):
            (folder / name).symlink_to(f"..data/{name}")
        self.presenting = {"tls_certificate_file": self.certificate, "tls_key_file": self.key}

    def replace(self, credentials):
        self.credentials = credentials
        version = self._folder / f"..{next(_serials)}"
        version.mkdir(parents=True)
        for name, data in zip(("ca.crt", "tls.key", "tls.crt"), credentials, strict=True):
            (version / name).write_bytes(data)
        (self._folder / "..next").symlink_to(version.name)
        (self._folder / "..next").rename(self._folder / "..data")
