import gzip
import json
from collections import Counter

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from n3c_assets.core.errors import InputError
from n3c_assets.core.tables import plain
from n3c_assets.entrez.files import flatten_files
from n3c_assets.entrez.flatten import naming, saved, stage
from n3c_assets.entrez.flatten.envelope import Envelope
from n3c_assets.entrez.flatten.repair import UnreadableError
from n3c_assets.entrez.flatten.walk import Flattener
from n3c_assets.synthetic.entrez import biosample, document, sra_summary
from n3c_assets_tests.entrez.reading import rows
from n3c_assets_tests.servers.eutils import sra_summary as version_2

RECORDS = ["DocSum", "DocumentSummary", "EXPERIMENT_PACKAGE", "BioSample", "PubmedArticle"]


@pytest.fixture
def flattened(workspace, tmp_path):
    def run(*contents):
        paths = [tmp_path / f"saved_{n}.xml" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        assert flatten_files(workspace, paths, tmp_path / "out").balance.holds
        return tmp_path / "out"

    return run


def values_in(element):
    """What a record holds, found without the flattener."""
    if element.tag != "Item":
        yield from (value for value in element.attrib.values() if value)
    text = (element.text or "").strip()
    if (element.get("Name") or element.tag) in ("ExpXml", "Runs", "SampleData", "Meta"):
        yield from values_in(etree.fromstring(f"<a>{text}</a>"))
    elif any(child.tag in ("i", "b", "sub", "sup") for child in element):
        yield "".join(element.itertext()).strip()
        return
    elif text:
        yield text
    for child in element.iterchildren("{*}*"):
        yield from values_in(child)


def test_every_value_of_every_recorded_reply_survives(recorded, flattened):
    folders = ("sra", "biosample", "bioproject", "gds", "assembly", "pubmed")
    paths = [
        p for f in folders for p in (recorded / f).glob("*.xml") if p.stem[:4] not in "esea epos"
    ]
    assert len(paths) > 20
    for path in paths:
        root = etree.parse(path, etree.XMLParser(remove_comments=True)).getroot()
        expected = Counter(v for record in root.iter(*RECORDS) for v in values_in(record))
        out = flattened(path.read_bytes())
        tables = [pq.read_table(file) for file in out.glob("*.parquet")]
        found = Counter(
            v for table in tables for column in table.columns for v in column.to_pylist()
        )
        assert expected
        assert not expected - found, path.name
        assert not (out / "quarantine.parquet").exists()


def test_names_are_the_same_in_version_1_version_2_and_json(flattened):
    fields = {e.tag.lower(): e.text or "" for e in etree.fromstring(version_2(110))}
    as_json = json.dumps({"result": {"uids": ["110"], "110": {"uid": "110", **fields}}})
    out = flattened(
        *(document("eSummaryResult", [f(110)]) for f in (sra_summary, version_2)), as_json
    )
    first, *others = ({k: v for k, v in row.items() if k[0] != "_"} for row in rows(out))
    assert others == [first, first]
    assert (first["instrument_platform"], first["experiment_acc"]) == ("ILLUMINA", "SRX110")
    assert first["library_layout"] in ("PAIRED", "SINGLE")
    assert [(run["_record"], run["acc"]) for run in rows(out, "runs")][:3] == [
        (1, "SRR220"),
        (1, "SRR221"),
        (2, "SRR220"),
    ]


@pytest.mark.parametrize("task_bytes", [0, 10_000])
def test_what_repeats_on_one_page_is_a_child_table_on_all(flattened, monkeypatch, task_bytes):
    monkeypatch.setattr(saved, "PAGE_BYTES", 1)
    monkeypatch.setattr(stage, "_SHARED_TASK_BYTES", task_bytes)
    notes = ["<Note>a</Note>", "<Note>b</Note><Note>c</Note>"]
    out = flattened(document("Set", (f"<Thing>{note}</Thing>" for note in notes)))
    assert [(r["_record"], r["value"]) for r in rows(out, "note")] == [(1, "a"), (2, "b"), (2, "c")]


def test_thousands_of_attribute_names_stay_rows(flattened):
    samples = (biosample(100).replace('"tissue"', f'"name_{n}"') for n in range(3000))
    table = pq.read_table(flattened(document("BioSampleSet", samples)) / "attributes.parquet")
    assert (len(table["harmonized_name"].unique()) >= 3000, table.num_columns) == (True, 5)


@pytest.mark.parametrize(
    ("broken", "value", "fault"),
    [
        ("R&D", "R&D", "bare &"),
        ("p < 0.05", "p < 0.05", "bare <"),
        ("5&nbsp;&micro;g", "5\xa0µg", "HTML entity"),
        ("a\x0bb", "a␋b", "control character"),
    ],
)
def test_a_field_is_repaired_and_the_repair_recorded(flattened, broken, value, fault):
    inner = sra_summary(101).replace("lib101", broken.replace("&", "&amp;").replace("<", "&lt;"))
    out = flattened(document("eSummaryResult", [sra_summary(100), inner]))
    assert rows(out)[1]["library_name"] == value
    assert {(row["_record"], row["fault"]) for row in rows(out, "repairs")} == {(2, fault)}


def test_a_repair_in_the_name_of_a_field():
    record = sra_summary(100).encode().replace(b"ExtLinks", b"Ext\xffLinks \xc3\xa9")
    assert [fix.field for fix in Flattener(()).add(1, "file", record)] == ["Ext\\xffLinks é"]
    unnamed = b'<DocSum><Item Name="">R&D</Item></DocSum>'
    assert Flattener(()).add(1, "file", unnamed) == [("Item", "bare &")]


@pytest.mark.parametrize("cut", ["</Item>", "</DocSum>", "&lt;/LIBRARY_NAME&gt;", "&gt;"])
def test_an_unsafe_record_is_quarantined_alone(flattened, cut):
    broken = sra_summary(101).replace(cut, "", 1)
    out = flattened(document("eSummaryResult", [sra_summary(100), broken, sra_summary(102)]))
    assert [row["uid"] for row in rows(out)] == ["100", "102"]
    [refused] = rows(out, "quarantine")
    assert (refused["line"], refused["raw"].strip()) == (11, broken.strip())


def test_no_entity_or_dtd_is_loaded(flattened, tmp_path, eutils):
    (tmp_path / "private.txt").write_text("private")
    prolog = f"""<!DOCTYPE Set SYSTEM "{eutils.url}a.dtd" [
        <!ENTITY file SYSTEM "{(tmp_path / "private.txt").as_uri()}"><!ENTITY word "expanded">]>"""
    out = flattened(f"{prolog}<Set><Thing><Name>&file; &word;</Name></Thing></Set>")
    assert rows(out)[0]["name"] == "&file; &word;"


@pytest.mark.parametrize(
    "save",
    [
        lambda xml: gzip.compress(xml.encode()),
        lambda xml: xml.encode("utf-16"),
        lambda xml: xml.encode("utf-8-sig"),
        lambda xml: xml.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    ],
)
def test_files_as_people_save_them(flattened, save):
    out = flattened(
        save(document("eSummaryResult", [sra_summary(100).replace("lib100", "Zürich")]))
    )
    assert rows(out)[0]["library_name"] == "Zürich"


def test_a_reply_on_one_line_may_be_longer_than_a_row(flattened, monkeypatch):
    monkeypatch.setattr(plain, "LONGEST_RECORD_BYTES", 100)
    reply = {"result": {"1": {"uid": "1", "summary": "é" * 1_500_000}}}
    assert len(rows(flattened(json.dumps(reply, ensure_ascii=False)))[0]["summary"]) == 1_500_000


def test_a_header_that_is_repeated_is_no_record(flattened):
    found = rows(flattened("Run,spots\nSRR1,5\n\nRun,spots\nSRR2,spots\nRun,7\n"))
    assert [row["run"] for row in found] == ["SRR1", "SRR2", "Run"]


def test_replies_saved_one_after_another(flattened):
    out = flattened("".join(document("eSummaryResult", [sra_summary(uid)]) for uid in (100, 101)))
    assert [row["uid"] for row in rows(out)] == ["100", "101"]
    assert not (out / "quarantine.parquet").exists()


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("errors/esummary_invalid_db.xml", "Invalid db name"),
        ("errors/esummary_v2_uid_error_only.xml", "cannot get document summary"),
        ("errors/efetch_400_backend_timeout.xml", "Timeout"),
        ("errors/efetch_sra_bare_error.xml", "NCBI said"),
        ("pubmed/esearch.xml", "lists UIDs"),
        ("sra/esearch_SRP174132.json", "no summaries"),
    ],
)
def test_a_saved_error_is_no_empty_result(flattened, recorded, file, message):
    with pytest.raises(InputError, match=message):
        flattened((recorded / file).read_bytes())


def test_cut_off_and_deeply_nested_files(flattened):
    with pytest.raises(InputError, match="cut off"):
        flattened(document("eSummaryResult", [sra_summary(100)] * 2)[:-100])
    out = flattened(
        f"<Set><Thing>{'<a>' * 5000}{'</a>' * 5000}</Thing><Thing><b>1</b></Thing></Set>"
    )
    assert (len(rows(out)), len(rows(out, "quarantine"))) == (1, 1)


def test_text_that_is_no_table(flattened):
    with pytest.raises(InputError, match="text above"):
        flattened("# saved today\n" + document("eSummaryResult", [sra_summary(100)]))
    with pytest.raises(InputError, match="no record"):
        flattened("Bad Gateway")
    with pytest.raises(InputError, match="backend failed"):
        flattened("<DocumentSummarySet><!-- Error: backend failed --></DocumentSummarySet>")


def test_names_do_not_depend_on_the_order_of_fields(flattened, recorded):
    text = (recorded / "linked_PRJNA988806/biosample_esummary.json").read_text()
    as_sent, as_sorted = rows(flattened(text, json.dumps(json.loads(text), sort_keys=True)))
    assert (as_sent["package"], as_sent["sample_data_package"]) == ("Generic", "Generic.1.0")
    assert as_sorted == as_sent | {"_record": 2, "_source": "saved_1.xml"}


def test_records_and_tables_are_numbered_in_the_order_of_their_files(flattened):
    xml = document("eSummaryResult", [sra_summary(100), "<DocSum><a></DocSum>"])
    found = rows(flattened(xml, "uid,x\n7,a\n8,b\n", xml, xml))
    assert [(row["_record"], row["uid"]) for row in found] == [
        *[(1, "100"), (3, "7"), (4, "8")],
        *[(5, "100"), (7, "100")],
    ]


@pytest.mark.parametrize("field", ["<a{}/>", '<a b{}="1"/>'])
def test_too_many_different_fields_are_refused(flattened, monkeypatch, field):
    monkeypatch.setattr(naming, "MOST_PATHS", 50)
    with pytest.raises(InputError, match="more than 50 different fields"):
        flattened(document("Set", (f"<Thing>{field.format(n)}</Thing>" for n in range(60))))


SPLINTERS = [
    b"<",
    b">",
    b"&",
    b'"',
    b"\0",
    b"\xff",
    b"]]>",
    b"<!--",
    b"&lt;",
    b"&#0;",
    b"<a:b>",
    b"",
]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(0, 1700), st.integers(0, 9), st.sampled_from(SPLINTERS)), max_size=4
    )
)
def test_damage_to_one_record_ends_in_a_row_or_a_refusal(edits):
    record = sra_summary(101).encode()
    for start, length, splinter in edits:
        record = record[:start] + splinter + record[start + length :]
    xml = b"<eSummaryResult>%b%b</eSummaryResult>" % (sra_summary(100).encode(), record)
    flattener, outcomes = Flattener(()), 0
    for start, end, fault in Envelope(xml + b"\n").pieces():
        outcomes += 1
        try:
            fault or flattener.add(outcomes, "fuzz", xml[start:end])
        except UnreadableError as error:
            assert str(error)  # noqa: PT017
    assert outcomes >= 2
    assert flattener.tables["main"][0]["experiment_acc"] == "SRX100"


@pytest.mark.parametrize(
    "text",
    [
        '1: A leaf\nAttributes:\n    /tissue="leaf"\nAccession: SAMN1\tID: 1\n',
        "\n1. A series\r\nSeries\t\tAccession: GSE1\tID: 200000001\r\n",
        "1. A project\nBioProject Accession: PRJNA1\nID: 1\n",
        "PMID- 1\nTI  - A title\n",
        "^SAMPLE = GSM1\n!Sample_title = A leaf\n",
    ],
)
def test_records_saved_as_text_are_not_taken_for_a_table(workspace, tmp_path, text):
    (tmp_path / "result.txt").write_text(text)
    with pytest.raises(InputError, match="running text"):
        flatten_files(workspace, [tmp_path / "result.txt"], tmp_path / "out")
