"""A loopback stand-in for NCBI's E-utilities, with their limits and, on request, their faults."""

import re
import secrets
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from isal import igzip

from n3c_assets.synthetic import entrez as invented

KEY = "0123456789abcdef0123456789abcdef0123"
_SUMMARIES = 'eSummaryResult><DocumentSummarySet status="OK"'
_ROOTS = {"biosample": "BioSampleSet", "bioproject": "RecordSet", "pubmed": "PubmedArticleSet"}
_DATED = ("sra", "biosample", "pubmed")


def sra_summary(uid):
    fields = "".join(f"<{n}>{value}</{n}>" for n, value in invented.sra_fields(uid).items())
    return f'<DocumentSummary uid="{uid}">{fields}</DocumentSummary>'


def article(uid):
    return (
        f'<PubmedArticle><MedlineCitation><PMID Version="1">{uid}</PMID><Article><ArticleTitle>'
        f"Paper {uid}</ArticleTitle></Article></MedlineCitation></PubmedArticle>"
    )


@dataclass
class Reply:
    body: str | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    breaks_off: bool = False


@dataclass
class Eutils:
    url: str = ""
    latency: float = 0
    # Calls a second; None means NCBI's own 3, or 10 with the key.
    rate: float | None = None
    most_records: int = 10_000
    # By database: the UIDs that a search finds, those modified today, and those not served.
    uids: dict = field(default_factory=dict)
    modified: set = field(default_factory=set)
    hidden: set = field(default_factory=set)
    # By database and UID, the XML to serve in place of an invented record.
    records: dict = field(default_factory=dict)
    # Gets the endpoint, the form and the true reply; may return another.
    fault: object = None
    calls: list = field(default_factory=list)
    throttled: int = 0
    histories: dict = field(default_factory=dict)
    _times: deque = field(default_factory=deque)
    _lock: object = field(default_factory=threading.Lock)

    def fetched(self, database):
        """The UIDs whose records were asked for."""
        forms = (form for _, form in self.calls if form["db"] == database and "id" in form)
        return [int(uid) for form in forms for uid in form["id"].split(",")]

    def fail(self, endpoint, reply, times=1):
        left = iter(range(times))
        self.fault = lambda called, *_: (
            called == endpoint and next(left, None) is not None and reply
        )

    def answer(self, endpoint, form):
        key = form.get("api_key")
        if key not in (None, KEY):
            return Reply(f'{{"error":"API key invalid","api-key":"{key}"}}', 400)
        with self._lock:
            self.calls.append((endpoint, form))
            now = time.monotonic()
            while self._times and self._times[0] <= now - 1:
                self._times.popleft()
            if len(self._times) >= (self.rate or (10 if key else 3)):
                self.throttled += 1
                return Reply(f'{{"error":"API rate limit exceeded","api-key":"{key}"}}', 429)
            self._times.append(now)
        time.sleep(self.latency)
        if form["db"] not in self.uids:
            return Reply(
                f"<eResult><ERROR>Invalid db name specified: {form['db']}</ERROR></eResult>"
            )
        reply = getattr(self, f"_{endpoint}")(form["db"], form)
        return (self.fault and self.fault(endpoint, form, reply)) or reply

    def _einfo(self, database, form):
        name = "MDAT" if database in _DATED else "DATE"
        return Reply(invented.document("eInfoResult", [f"<Field>\n<Name>{name}</Name></Field>"]))

    def _esearch(self, database, form):
        uids, term = self.uids[database], form["term"]
        if span := re.search(r"(\d+):(\d+)\[UID\]", term):
            uids = [uid for uid in uids if int(span[1]) <= uid <= int(span[2])]
        if named := set(re.findall(r"(SAM\w+)\[ACCN\]", term)):
            uids = [uid for uid in uids if invented.sample_accession(uid) in named]
        if named := set(re.findall(r"(PRJ\w+)\[PRJA\]", term)):
            records = {uid: self.records.get((database, uid), "") for uid in uids}
            uids = [uid for uid in uids if named & set(re.findall(r"PRJ\w+", records[uid]))]
        if form.get("datetype") == "mdat":
            uids = [uid for uid in uids if uid in self.modified]
        start, size = int(form.get("retstart", 0)), min(int(form.get("retmax", 20)), 10_000)
        if database == "pubmed" and start > 9998:
            error = "<ERROR>Search Backend failed: 'retstart' cannot be larger than 9998.</ERROR>"
            return Reply(invented.document("eSearchResult", [error]))
        uids, history = uids[::-1], ""
        if form.get("usehistory") == "y":
            self.histories[name := f"MCID_{secrets.token_hex(12)}"] = uids
            history = f"<QueryKey>1</QueryKey><WebEnv>{name}</WebEnv>"
        page = uids[: 9999 if database == "pubmed" else None][start : start + size]
        parts = [f"<Count>{len(uids)}</Count>{history}<IdList>", *(f"<Id>{u}</Id>" for u in page)]
        parts.append(f"</IdList><QueryTranslation>{invented.escape(term)}</QueryTranslation>")
        return Reply(invented.document("eSearchResult", parts))

    def _esummary(self, database, form):
        unknown = '<DocumentSummary uid="{}"><error>cannot get document summary</error>'
        records = [
            unknown.format(uid) + "</DocumentSummary>"
            if uid in self.hidden
            else self.records.get((database, uid)) or sra_summary(uid)
            for uid in self._asked(form)
        ]
        body = "\n".join(records)
        return Reply(f"<{_SUMMARIES}>{body}</DocumentSummarySet></eSummaryResult>")

    def _efetch(self, database, form):
        if form.get("rettype") == "uilist":
            if form["WebEnv"] not in self.histories:
                return Reply(
                    "<eFetchResult><ERROR>Unable to obtain query #1</ERROR></eFetchResult>", 400
                )
            start = int(form["retstart"])
            page = self.histories[form["WebEnv"]][start : start + min(int(form["retmax"]), 10_000)]
            return Reply(invented.document("IdList", (f"<Id>{uid}</Id>" for uid in page)))
        if not (served := [uid for uid in self._asked(form) if uid not in self.hidden]):
            return Reply("<eFetchResult><ERROR>ID list is empty!</ERROR></eFetchResult>", 400)
        if database == "sra":
            packages = (self.records["sra_full", uid] for uid in served)
            return Reply(invented.document("EXPERIMENT_PACKAGE_SET", packages))
        make = article if database == "pubmed" else getattr(invented, database)
        records = (self.records.get((database, uid)) or make(uid) for uid in served)
        return Reply(invented.document(_ROOTS[database], records))

    def _asked(self, form):
        """A reply is clamped with no sign, and is not in the order asked for."""
        return sorted(map(int, form["id"].split(",")[: self.most_records]))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        reply = self.server.eutils.answer(self.path.rpartition("/")[2].removesuffix(".fcgi"), form)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        body = igzip.compress(body, compresslevel=1)
        headers = {"Transfer-Encoding": "chunked", "Content-Encoding": "gzip", **reply.headers}
        chunks = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        self.close_connection = reply.breaks_off
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(chunks[: len(chunks) // 2] if reply.breaks_off else chunks)

    def log_message(self, *_):
        pass


@contextmanager
def eutils_server(**options):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.eutils = Eutils(f"http://127.0.0.1:{server.server_port}/entrez/eutils/", **options)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.eutils
        finally:
            server.shutdown()
