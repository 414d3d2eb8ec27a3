"""Telling each health-check group of an event once, also across restarts and outages."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from n3c_assets.clinical.quality.delivery import Event, send_email, send_webhook
from n3c_assets.clinical.quality.settings import Group, NotificationSettings
from n3c_assets.core.errors import N3cError, UnavailableError
from n3c_assets.core.lake import Contents, Record
from n3c_assets.core.project import Project

_OUTBOX = "notifications"
_EVENTS_REMEMBERED = 5000


class _Recipient(NamedTuple):
    # `email`, `webhook`, or `secret` for a webhook whose address is in the secret of that name.
    channel: str
    address: str


class _Outbox(Record):
    seen: list[str] = []
    waiting: list[tuple[Event, _Recipient]] = []


def event_id(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _hears_of(group: Group, event: Event) -> bool:
    if group.severity == "error" and event.severity != "error":
        return False
    is_named = event.site.lower() in map(str.lower, group.sites) or event.domain in group.domains
    return is_named or not (group.sites or group.domains)


def _recipients(groups: Sequence[Group], event: Event) -> Iterator[_Recipient]:
    for group in (group for group in groups if _hears_of(group, event)):
        yield from (_Recipient("email", address) for address in group.email)
        yield from (_Recipient("webhook", url) for url in group.webhooks)
        yield from (_Recipient("secret", name) for name in group.webhook_secrets)


def notify(project: Project, events: Iterable[Event]) -> list[str]:
    """Send the events that are new, and whatever is still waiting. Returns what went wrong.

    A message that cannot be sent waits for the next call, so an outage fails no run.
    """
    lake, groups = project.lake, list(project.settings(NotificationSettings).groups.values())
    if not groups:
        return []
    with lake.lock(_OUTBOX):
        stored = lake.current(_OUTBOX)
        outbox = _Outbox.model_validate(stored.meta if stored else {})
        known = set(outbox.seen)
        new = [event for event in events if event.id not in known]
        seen = [*outbox.seen, *(event.id for event in new)][-_EVENTS_REMEMBERED:]
        # A recipient who has been taken out of the settings is owed nothing.
        waiting = [(event, to) for event, to in outbox.waiting if to in _recipients(groups, event)]
        waiting += [
            (event, to) for event in new for to in dict.fromkeys(_recipients(groups, event))
        ]

        def save() -> None:
            meta = _Outbox(seen=seen, waiting=waiting).model_dump(mode="json")
            lake.publish(_OUTBOX, Contents(meta=meta))

        save()
        problems: dict[_Recipient, str] = {}
        for event, recipient in list(waiting):
            if recipient in problems:
                continue
            try:
                _send(project, event, recipient)
            except N3cError as error:
                problems[recipient] = str(error)
                logging.getLogger(__name__).warning("%s It will be tried again.", error)
            else:
                waiting.remove((event, recipient))
                save()
    return list(problems.values())


def _send(project: Project, event: Event, recipient: _Recipient) -> None:
    if recipient.channel == "email":
        send_email(project, event, recipient.address)
    elif recipient.channel == "webhook":
        send_webhook(project, event, recipient.address)
    elif url := project.secret(recipient.address):
        send_webhook(project, event, url.get_secret_value())
    else:
        raise UnavailableError(
            f"The secret {recipient.address} is missing.", "Put the webhook's address in it."
        )
