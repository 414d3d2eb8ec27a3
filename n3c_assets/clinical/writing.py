"""The order in which a conversion's tables are written, and written again after a collision."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.derived import WAVES
from n3c_assets.clinical.derived.writing import DerivationTask, derive_table
from n3c_assets.clinical.keys.ledger import Claim
from n3c_assets.clinical.linking import (
    EVENTS,
    LINKED_TABLES,
    Conversion,
    TableTask,
    Written,
    empty_table,
    write_key_map,
    write_table,
)
from n3c_assets.clinical.shares import joined, split_by_person, summed
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks

# A share's number, and a table's name.
Place = tuple[int, str]
# For each share, its part of each table.
Parts = list[dict[str, Written]]


def write_with_unique_keys(project: Project, whole: Conversion) -> dict[str, Written]:
    """Write every table, then again the parts that a collision has changed."""
    shares = split_by_person(project, whole)
    parts: Parts = [{} for _ in shares]
    pending = places = list(product(range(len(shares)), CLINICAL_TABLES))
    while pending:
        shares, key_maps = _with_key_maps(project, whole, shares)
        _write(project, shares, parts, pending)
        _derive(project, shares, parts, pending)
        claims = {
            (number, name): Claim(parts[number][name].table, key)
            for number, name in places
            if (key := CLINICAL_TABLES[name].key) and parts[number][name].table.rows
        }
        ledger, moved = whole.ledger.claim(project, claims)
        whole, *shares = (replace(one, ledger=ledger) for one in (whole, *shares))
        pending = [p for p in places if any(_shows_keys(p, one, key_maps) for one in moved)]
        spent = [*key_maps.values(), *(parts[number][name].table for number, name in pending)]
        project.lake.discard(file for table in spent for file in table.files)
    split = (t for s in shares for n, t in s.source.lookups.items() if n in whole.source.sent)
    project.lake.discard(file for table in split for file in table.files)
    return {name: summed([part[name] for part in parts]) for name in CLINICAL_TABLES}


def _shows_keys(place: Place, of: Place, key_maps: Collection[str]) -> bool:
    """Links stay within a share, but for those to and from the first, which has no persons."""
    (number, name), (other_number, other_name) = place, of
    if number and other_number and number != other_number:
        return False
    targets = {other_name, EVENTS} if EVENTS in key_maps else {other_name}
    links = CLINICAL_TABLES[name].links
    return place == of or any((link.link or EVENTS) in targets for link in links)


def _largest_first(shares: list[Conversion], places: Iterable[Place]) -> list[Place]:
    """Those of the places that have rows."""
    wanted = set(places)
    sizes: Counter[Place] = Counter()
    for number, share in enumerate(shares):
        for rows in (rows for rows in share.rows if (number, rows.table) in wanted):
            sizes[number, rows.table] += share.source.sent[rows.source_table].rows_read
    return [place for place, _ in sizes.most_common()]


def _with_key_maps(
    project: Project, whole: Conversion, shares: list[Conversion]
) -> tuple[list[Conversion], dict[str, Table]]:
    """A person's rows link to no other's, so a share reads only its own part of a map."""
    places = _largest_first(shares, product(range(len(shares)), LINKED_TABLES))
    tasks = [TableTask(shares[number], name) for number, name in places]
    if whole.source.model.sends_concepts:
        places, tasks = [(0, EVENTS), *places], [TableTask(whole, EVENTS), *tasks]
    maps = run_tasks(project, write_key_map, tasks, label="Making keys")
    by_name: dict[str, dict[int, Table]] = defaultdict(dict)
    for (number, name), table in zip(places, maps, strict=True):
        if table:
            by_name[name][number] = table
    complete = {name: joined(list(own.values())) for name, own in by_name.items()}
    return [
        replace(share, key_maps={n: own.get(number, complete[n]) for n, own in by_name.items()})
        for number, share in enumerate(shares)
    ], complete


def _write(project: Project, shares: list[Conversion], parts: Parts, pending: list[Place]) -> None:
    for number, name in pending:
        parts[number][name] = Written(empty_table(CLINICAL_TABLES[name]), {}, {}, [])
    places = _largest_first(shares, pending)
    tasks = [TableTask(shares[number], name) for number, name in places]
    results = run_tasks(project, write_table, tasks, label="Writing OMOP tables")
    for (number, name), result in zip(places, results, strict=True):
        parts[number][name] = result


def _derive(project: Project, shares: list[Conversion], parts: Parts, pending: list[Place]) -> None:
    for wave in WAVES:
        places = [
            (number, name)
            for number, name in pending
            if name in wave and any(parts[number][n].table.rows for n in (name, *wave[name].inputs))
        ]
        tasks = [DerivationTask(shares[n], name, wave[name], parts[n]) for n, name in places]
        results = run_tasks(project, derive_table, tasks, label="Deriving tables")
        for (number, name), result in zip(places, results, strict=True):
            sent = parts[number][name].table
            project.lake.discard(file for file in sent.files if file not in result.table.files)
            parts[number][name] = result
