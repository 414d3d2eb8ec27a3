"""A release's notes, as Markdown."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from n3c_assets.clinical.releases.record import Change, Release, SiteEntry
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.masking import masked

_LISTS = {
    "sensitive_concepts": "Sensitive concepts",
    "tribal_zips": "Tribal ZIP codes",
    "allowed_text": "Further allowed text",
}


def describe_change(change: Change, *, names_sites: bool = True) -> str:
    if change.site is None:
        return change.what
    return f"{change.abbreviation if names_sites else f'Partner {change.site}'} {change.what}"


def notes_for_operators(release: Release) -> str:
    """Everything, with the sites' names and exact counts. It is not to leave the centre."""
    notes = release.notes
    sites = _table(
        ["Site", "Partner", "Model", "Submission", "Zip", "SHA-256 of the zip"],
        (
            [s.abbreviation, s.id, s.cdm, s.submission, s.zip_name, s.zip_sha256]
            for s in notes.sites
        ),
    )
    published = f"Published {release.dataset.published_at:%Y-%m-%d %H:%M} UTC."
    sections = [
        f"# Release {release.number}\n\n{published} {_vocabulary(release)}",
        _changes(release, names_sites=True),
        f"## Sites\n\n{sites}",
        _lists(notes.sites, lambda site: site.abbreviation),
    ]
    for name in notes.sets:
        before = notes.rows_before
        rows = [
            [table_name, f"{table.rows:,}", f"{table.rows - earlier:+,}"]
            for table_name, table in release.sets[name].items()
            if table.rows + (earlier := before.get(f"{name}.{table_name}", 0))
        ]
        sections += [f"## {name}\n\n{_table(['Table', 'Rows', 'Change'], rows)}"]
        sections += [_taken_out(notes.sites, name)]
    return "\n\n".join(sections) + "\n"


def notes_for_export(release: Release, name: SetName) -> str:
    """One set alone: sites go by their partner ids, and small counts are masked.

    What was taken out is not told, as that would count the rows of a more sensitive set.
    """
    sites = [site for site in release.notes.sites if name in site.sets]
    partners = _table(
        ["Partner", "Model", "Shifts its own dates"],
        ([site.id, site.cdm, "yes" if site.shifts_dates else "no"] for site in sites),
    )
    rows = ([n, masked(table.rows)] for n, table in release.sets[name].items() if table.rows)
    published = f"Published {release.dataset.published_at:%Y-%m-%d}."
    sections = [
        f"# Release {release.number}: {name.label}\n\n{published} {_vocabulary(release)}",
        _changes(release, names_sites=False),
        f"## Sites\n\n{partners}",
        _lists(sites, lambda site: f"partner {site.id}"),
        f"## Rows\n\n{_table(['Table', 'Rows'], rows)}",
    ]
    return "\n\n".join(sections) + "\n"


def _vocabulary(release: Release) -> str:
    notes = release.notes
    if not notes.vocabulary_version:
        return "No vocabulary was loaded."
    label = f" ({_cell(notes.vocabulary_label)})" if notes.vocabulary_label else ""
    return f"Vocabulary version {notes.vocabulary_version}{label}."


def _changes(release: Release, *, names_sites: bool) -> str:
    lines = [f"- {describe_change(c, names_sites=names_sites)}." for c in release.notes.changes]
    return "## What changed\n\n" + ("\n".join(lines) or "The same submissions were built again.")


def _lists(sites: Sequence[SiteEntry], naming: Callable[[SiteEntry], str]) -> str:
    rows = []
    for setting, title in _LISTS.items():
        by_list = defaultdict(list)
        for site in sites:
            by_list[site.lists.get(setting)].append(naming(site))
        for listed, names in by_list.items():
            described = [listed.file, listed.entries, listed.sha256] if listed else ["none", "", ""]
            rows.append([title, *described, "all" if len(by_list) == 1 else ", ".join(names)])
    return f"## Lists in force\n\n{_table(['List', 'File', 'Entries', 'SHA-256', 'Sites'], rows)}"


def _taken_out(sites: Sequence[SiteEntry], name: SetName) -> str:
    rows: Counter[str] = Counter()
    values: Counter[str] = Counter()
    for entry in (site.sets[name] for site in sites if name in site.sets):
        rows.update(entry.rows_left_out)
        values.update(entry.values_changed)
    return _table(
        ["Reason", "Rows left out", "Values cleared or reduced"],
        ([reason, f"{rows[reason]:,}", f"{values[reason]:,}"] for reason in sorted(rows | values)),
    )


def _cell(value: object) -> str:
    text = " ".join(str(value).split())
    return "".join(f"\\{sign}" if sign in "\\|<>[]`*" else sign for sign in text)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
