"""Notifications, against real mail and web servers."""

import email
import email.policy
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ssl import Purpose, create_default_context
from types import SimpleNamespace

import dagster as dg
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.quality.events import crash_event, overdue_events
from n3c_assets.clinical.quality.outbox import notify
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.project import Project
from n3c_assets.orchestration.clinical.alerting import crashes
from n3c_assets.orchestration.resources import ProjectResource
from n3c_assets_tests.clinical.extracts import write_zip
from n3c_assets_tests.clinical.quality.planted import cohort
from n3c_assets_tests.servers.process import free_port

CRASH = crash_event("run-1", "harvest", ["fetch"], "entrez", "")


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mail(request):
    """Starts a mail server, and returns its mailbox and the settings that reach it."""

    def start(**options):
        server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port(), **options)
        server.start()
        request.addfinalizer(server.stop)
        return server.handler, {"smtp_host": "127.0.0.1", "smtp_port": server.port}

    return start


@pytest.fixture
def hook():
    state = SimpleNamespace(status=200, posts=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            state.posts += [(self.path, body)] if state.status == 200 else []
            self.send_response(state.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


def test_each_group_hears_once_of_what_it_asked_for(site, configured, mail, hook, tmp_path):
    mailbox, server = mail()
    groups = {
        "duty": {"domains": ["clinical"], "severity": "error", "email": ["duty@example.org"]},
        "liaison": {"sites": ["ABC"], "webhooks": [f"{hook.url}/abc"]},
        "others": {"sites": ["xyz"], "domains": ["entrez"], "webhooks": [f"{hook.url}/others"]},
    }
    project = configured(notifications={**server, "smtp_security": "none", "groups": groups})
    first = write_zip(tmp_path / "abc_omop_20240101.zip", cohort(17))
    held = write_zip(tmp_path / "abc_omop_20240201.zip", cohort(9, measurement_date="2001-01-01"))
    for path in (first, held, held):
        ingest(project, "abc", path)
    for days in (1, 60, 61):
        notify(project, overdue_events(project, today() + timedelta(days)))

    assert [message["Subject"] for message in mailbox] == ["[n3c] Submission 2 of abc is held"]
    assert "- Persons are missing in person" in mailbox[0].get_content()
    assert "17" not in mailbox[0].get_content()
    assert {path for path, _ in hook.posts} == {"/abc"}
    assert [body["kind"] for _, body in hook.posts] == ["warning", "hold", "warning", "overdue"]
    new = [line for line in hook.posts[2][1]["lines"] if line.startswith("-")]
    assert new == ["- Outside the study window in measurement.measurement_date"]


def test_a_message_waits_out_an_outage_and_comes_once(configured, hook):
    group = {"webhooks": [hook.url], "webhook_secrets": ["chat"]}
    project = configured(notifications={"groups": {"all": group}})
    project.store_secret("chat", f"{hook.url}/token")
    hook.status = 503
    problems = notify(project, [CRASH])
    assert problems == ["A webhook failed with status 503. Check its address."] * 2

    hook.status = 200
    with ThreadPoolExecutor(3) as threads:
        assert (
            list(threads.map(lambda events: notify(project, events), [[], [CRASH], []])) == [[]] * 3
        )
    assert [path for path, _ in hook.posts] == ["/", "/token"]
    assert "/token" not in project.lake.current("notifications").model_dump_json()


def test_mail_needs_a_verified_server_by_default(configured, mail, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True)
    context = create_default_context(Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    mailbox, server = mail(
        tls_context=context,
        auth_required=True,
        authenticator=lambda *call: AuthResult(success=call[-1].password == b"opensesame"),
    )
    groups = {"all": {"email": ["duty@example.org"]}}
    project = configured(notifications={**server, "smtp_user": "n3c", "groups": groups})
    project.store_secret("smtp_password", "opensesame")

    assert "CERTIFICATE_VERIFY_FAILED" in notify(project, [CRASH])[0]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert notify(project, []) == []
    assert [message["Subject"] for message in mailbox] == ["[n3c] A run of harvest failed"]


def test_a_crash_is_told_without_its_message(tmp_path, hook):
    groups = {"duty": {"domains": ["clinical"], "webhooks": [hook.url]}}
    project = Project.create(tmp_path / "project", {"notifications": {"groups": groups}})

    @dg.op
    def omop():
        raise ValueError("Quixote")

    instance = dg.DagsterInstance.ephemeral()
    job = dg.GraphDefinition("any_job", node_defs=[omop]).to_job()
    run = job.execute_in_process(
        instance=instance, raise_on_error=False, tags={"dagster/partition": "abc"}
    )
    resources = {"project": ProjectResource(home=str(project.home))}
    with dg.build_run_status_sensor_context(
        "crashes", run.get_run_failure_event(), instance, run.dagster_run, resources=resources
    ).for_run_failure() as context:
        crashes(context)

    [(_, body)] = hook.posts
    assert body["subject"] == "A run of any_job failed for abc"
    assert "Quixote" not in json.dumps(body)
