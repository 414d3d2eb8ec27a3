"""Sending one notification by e-mail or to a webhook."""

import ssl
from email.message import EmailMessage
from email.utils import formatdate
from typing import Literal

from n3c_assets.clinical.quality.settings import NotificationSettings
from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.lake import Record
from n3c_assets.core.project import Project


class Event(Record):
    """Something to be told once. It leaves the centre, so it holds no counts and no values."""

    id: str
    kind: Literal["hold", "crash", "warning", "overdue"]
    severity: Literal["error", "warn"]
    domain: str = "clinical"
    site: str = ""
    subject: str
    lines: tuple[str, ...]


def send_email(project: Project, event: Event, address: str) -> None:
    import smtplib

    settings = project.settings(NotificationSettings)
    message = EmailMessage()
    message["From"], message["To"], message["Date"] = settings.sender, address, formatdate()
    message["Subject"] = " ".join(f"[n3c] {event.subject}".split())
    message["Message-ID"] = f"<{event.id}@{settings.sender.partition('@')[2]}>"
    message.set_content("\n".join(event.lines))
    host, port, timeout = settings.smtp_host, settings.smtp_port, settings.timeout_seconds
    try:
        with (
            smtplib.SMTP_SSL(host, port, timeout=timeout, context=ssl.create_default_context())
            if settings.smtp_security == "tls"
            else smtplib.SMTP(host, port, timeout=timeout)
        ) as server:
            if settings.smtp_security == "starttls":
                server.starttls(context=ssl.create_default_context())
            if settings.smtp_user:
                password = project.secret("smtp_password")
                server.login(settings.smtp_user, password.get_secret_value() if password else "")
            server.send_message(message)
    except OSError as error:
        raise UnavailableError(
            f"Mail to {address} through {host}:{port} failed: {error}.",
            "Check the smtp_ settings under [notifications].",
        ) from None


def send_webhook(project: Project, event: Event, url: str) -> None:
    import httpx

    # Chat services show `text`, and read these three signs in it as markup.
    text = "\n".join([event.subject, *event.lines])
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    timeout = project.settings(NotificationSettings).timeout_seconds
    try:
        reply = httpx.post(url, json={**event.model_dump(), "text": text}, timeout=timeout)
        problem = "" if reply.is_success else f"status {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = type(error).__name__
    if problem:
        # The address is left out, as it may be a secret.
        raise UnavailableError(f"A webhook failed with {problem}.", "Check its address.")
