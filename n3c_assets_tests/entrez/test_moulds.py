"""The short cut must give exactly what the full walk gives."""

import random
import re

import pytest

from n3c_assets.entrez.flatten import moulds
from n3c_assets.entrez.flatten.envelope import Envelope
from n3c_assets.entrez.flatten.repair import UnreadableError
from n3c_assets.entrez.flatten.walk import Flattener

VALUES = [
    "x",
    "",
    " ",
    " x",
    "x\xa0",
    "a\tb",
    "a\r\nb",
    "é",
    '"',
    "'",
    ">",
    "]]",
    "&amp;",
    "&lt;i&gt;",
]
VALUES += ["&", "<", "\x01", "\ufffe", "\ue0001", "--", "List", "&quot;", 'a="b"']


def flattened(records):
    flattener, outcomes = Flattener(()), []
    for number, record in enumerate(records):
        try:
            outcomes.append(flattener.add(number, "file", record))
        except UnreadableError as error:
            outcomes.append(str(error))
    rows = {name: [list(row.items()) for row in rows] for name, rows in flattener.tables.items()}
    return outcomes, rows, flattener.newly_repeated


@pytest.mark.parametrize(
    "file",
    [
        "sra/esummary_v1_SRP174132.xml",
        "sra/esummary_v1_many_runs.xml",
        "sra/esummary_v2_30750.xml",
        "sra/efetch_full_SRP174132.xml",
        "biosample/efetch_9259743.xml",
        "bioproject/efetch_477511.xml",
        "assembly/esummary_1949871.xml",
        "pubmed/esummary_v1.xml",
        "pubmed/efetch_two_articles.xml",
    ],
)
def test_any_change_to_a_value(recorded, monkeypatch, file):
    xml, draw = (recorded / file).read_bytes(), random.Random(file)
    start, end, _ = next(Envelope(xml).pieces())
    record = xml[start:end].decode()
    spans = [found.span() for found in re.finditer(r'(?<=[>";])[^<>"&]*(?=[<"&])', record)]
    records = [record.encode()] * 2
    for start, end in draw.choices(spans, k=80):
        records += [(record[:start] + draw.choice(VALUES) + record[end:]).encode(), records[0]]
    monkeypatch.setattr(moulds, "_LARGEST_RECORD_BYTES", 0)
    expected = flattened(records)
    monkeypatch.undo()
    monkeypatch.setattr(moulds, "_RECORDS_PASSED", 0)
    assert flattened(records) == expected


def test_real_summaries_take_the_short_cut(recorded):
    xml = (recorded / "sra/esummary_v1_SRP174132.xml").read_bytes()
    flattener = Flattener(())
    records = [xml[start:end] for start, end, _ in Envelope(xml).pieces()]
    for record in records * 2:
        flattener.add(1, "file", record)
    assert all(flattener._moulds.rows(record) for record in records)
