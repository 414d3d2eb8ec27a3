"""The secret, and the SQL that makes a key from it."""

import base64
import hmac
import secrets
import uuid
from dataclasses import dataclass

from n3c_assets.clinical.sites import PARTNER_ID_BITS
from n3c_assets.core.engine import Connection
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal

SITE_KEY_SECRET = "key_secret"
HASH_BITS = 63 - PARTNER_ID_BITS
_SHORTEST_SECRET = 16


@dataclass(frozen=True)
class KeyMaker:
    """Makes one site's keys under one secret. It holds the secret's name, never its value."""

    secret_name: str
    partner_id: int
    hash_bits: int

    def salt(self, project: Project, purpose: str) -> str:
        return _derived(project, self.secret_name, f"{self.partner_id}:{purpose}")

    def digest(self, project: Project, connection: Connection, table: str, identity: str) -> str:
        """The keyed hash, in hex, of the text expression `identity` within a source table."""
        salt = self.salt(project, table)
        # A variable keeps the salt out of query texts, which errors may quote. At 22 characters
        # it leaves room for most ids in one block of SHA-256.
        variable = f"salt_{uuid.uuid4().hex}"
        connection.execute(f"SET VARIABLE {variable} = {literal(salt)}")
        return f"sha256(getvariable('{variable}') || {identity})"

    def key(self, digest: str) -> str:
        bits = f"('0x' || substr({digest}, 1, 14))::BIGINT >> {56 - self.hash_bits}"
        return f"((({bits}) << {PARTNER_ID_BITS}) | {self.partner_id})"

    @staticmethod
    def fingerprint(digest: str) -> str:
        """32 more bits of the hash, which tell apart rows whose keys collide."""
        return f"('0x' || substr({digest}, 15, 8))::UINTEGER"


def key_maker(
    project: Project, secret_name: str, partner_id: int, hash_bits: int = HASH_BITS
) -> KeyMaker:
    """The first call creates the secret if none is given, and fixes it and `hash_bits` for good."""
    lake, dataset = project.lake, f"secrets/{secret_name}"
    with lake.lock(dataset):
        stored = lake.current(dataset)
        if stored is None:
            _create_secret(project, secret_name)
            meta = {"proof": _derived(project, secret_name, "proof"), "hash_bits": hash_bits}
            stored = lake.publish(dataset, Contents(meta=meta))
    verify_secret(project, secret_name, stored.meta["proof"])
    return KeyMaker(secret_name, partner_id, stored.meta["hash_bits"])


def verify_secret(project: Project, name: str, proof: str) -> None:
    if not hmac.compare_digest(proof, _derived(project, name, "proof")):
        raise InputError(
            f"The secret {name} is not the one that this lake's keys were made with.",
            _restore(name),
        )


def _restore(name: str) -> str:
    return (
        f"Restore secrets/{name} or N3C_{name.upper()} from your backup. "
        "With another secret every key would change."
    )


def _create_secret(project: Project, name: str) -> None:
    given = project.secret(name)
    if given is None:
        project.store_secret(name, secrets.token_urlsafe(32))
    elif len(given) < _SHORTEST_SECRET:
        raise InputError(
            f"The secret {name} is short enough to guess.",
            f"Give one of at least {_SHORTEST_SECRET} random characters, or none to have one made.",
        )


def _derived(project: Project, name: str, purpose: str) -> str:
    secret = project.secret(name)
    if secret is None:
        raise InputError(f"The secret {name} is missing.", _restore(name))
    digest = hmac.digest(secret.get_secret_value().encode(), purpose.encode(), "sha256")
    return base64.urlsafe_b64encode(digest).decode()[:22]
