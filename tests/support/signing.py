"""Digests, manifests and envelopes, written from the documented formats alone."""

import hashlib
import json

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.protos import attestation

PAYLOAD_TYPE = "application/vnd.in-toto+json"


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def manifest(files, executable=()):
    """`files` maps each path to its bytes."""
    lines = [
        f"{digest(data)[7:]} {len(data)} {'x' if path in executable else '-'} {path}\n"
        for path, data in sorted(files.items(), key=lambda item: item[0].encode())
    ]
    return ("deft-skill-v1\n" + "".join(lines)).encode()


def new_key(path=None):
    """With a path, also writes `<path>.key` and `<path>.pub`."""
    key = ec.generate_private_key(ec.SECP256R1())
    if path:
        pem = serialization.Encoding.PEM
        private = key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        path.with_suffix(".key").write_bytes(private)
        path.with_suffix(".pub").write_bytes(public)
    return key


def _signed_bytes(payload):
    return b"DSSEv1 %d %s %d %s" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def seal(statement, key):
    payload = json.dumps(statement).encode()
    signature = key.sign(_signed_bytes(payload), ec.ECDSA(hashes.SHA256()))
    return attestation.Envelope(
        payload=payload, payload_type=PAYLOAD_TYPE, signatures=[{"keyid": "test", "sig": signature}]
    )


def unseal(envelope, key):
    """The statement, or an exception if `key` did not sign it."""
    assert envelope.payload_type == PAYLOAD_TYPE
    signed = _signed_bytes(envelope.payload)
    key.public_key().verify(envelope.signatures[0].sig, signed, ec.ECDSA(hashes.SHA256()))
    return json.loads(envelope.payload)


def reseal(envelope, key, **predicate_changes):
    """The same statement, with changes, signed by `key`."""
    statement = json.loads(envelope.payload)
    statement["predicate"].update(predicate_changes)
    return seal(statement, key)
