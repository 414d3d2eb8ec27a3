"""Which table and column each place in a record belongs to.

A name depends on the place alone, and is the same in version 1, version 2 and JSON summaries.
"""

import re
import zlib
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Generic, TypeVar

from n3c_assets.core.errors import InputError
from n3c_assets.entrez.flatten.repair import UnreadableError
from n3c_assets.entrez.tables import MAIN, unused

DEEPEST_NESTING = 60
MOST_PATHS = 5000
_LONGEST_NAME = 120
_RESERVED_TABLES = (MAIN, "repairs", "quarantine", "uids")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# JSON summaries and some tables spell these in one case, which hides where their words part.
_SPELLINGS = {
    name.replace("_", ""): name
    for name in _words(
        """exp_xml ext_links create_date update_date publication_date modification_date sort_key
        source_sample sample_data entry_type gds_type ptech_type val_type ss_info subset_info
        supp_file ext_relations relation_type target_object target_ftp_link series_title
        platform_title platform_taxa samples_taxa pubmed_ids ftp_link geo2r project_method_type
        project_objectives_type sort_by_project_type sort_by_data_type assembly_accession
        last_major_release_accession latest_accession assembly_name assembly_type assembly_class
        assembly_status assembly_description species_taxid species_name biosample_accn biosample_id
        bioproject_accn bioproject_id gb_bioprojects rs_bioprojects infraspecies_list property_list
        submitter_organization submission_date last_update_date seq_release_date asm_update_date
        asm_release_date_genbank asm_release_date_refseq release_level release_type contig_n50
        scaffold_n50 rs_uid gb_uid chain_id ftp_path_genbank ftp_path_refseq pub_date epub_date
        last_author full_journal_name article_ids nlm_unique_id record_status pub_status pub_type
        pmc_ref_count elocation_id taxid bioproject biosample pubmed library_name library_strategy
        library_selection library_source library_layout release_date load_date assay_type m_bases
        m_bytes avg_spot_len avg_length insert_size insert_dev scientific_name center_name
        sample_name sample_type project_id sra_study run_hash read_hash"""
    )
}
_FRAGMENTS = _words("runs ext_links sample_data meta")
# These repeat the names of a summary's own fields, which keep them whatever their order.
_READ_LAST = _words("sample_data meta")
# Wrappers that add nothing to the names below them.
_UNSPOKEN = _words(
    """exp_xml summary library_descriptor sample_data biosample design descriptor meta project
    project_descr project_type project_type_submission medline_citation article pubmed_data"""
)
# Elements that repeat although no list encloses them.
_REPEATED = _words(
    """external_id submitter_id secondary_id alternatives read read_spec member publication local_id
    external_link locus_tag_prefix replicon grant abstract_text language elocation_id article_date
    affiliation_info identifier qualifier_name citation_subset keyword_list reference_list paragraph
    row cell other_id other_abstract general_note pipe_section"""
)
_REPEATED_BELOW = ("/description/organization", "/submission/action", "/replicon_set/count")
_LISTS = _words("gb_bioprojects rs_bioprojects ftp_sites history objectives project_links")
_ANY_MEMBER = _words("int string item")
_INLINE = _words("i b u em strong sub sup math DispFormula")

ValueT = TypeVar("ValueT")


@lru_cache(maxsize=MOST_PATHS)
def snake_case(name: str) -> str:
    local = name.rpartition("}")[2]
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", local)
    words = re.sub(r"[\W_]+", "_", spaced).strip("_").lower() or "unnamed"
    return _SPELLINGS.get(words.replace("_", ""), words)


def _joined(prefix: str, step: str) -> str:
    """`study` and `study_title` make `study_title`."""
    head, _, last = prefix.rpartition("_")
    start = head if f"{step}_".startswith(f"{last}_") else prefix
    name = f"{start}_{step}" if start else step
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(name.encode()):08x}"


def refuse_too_many(paths: Collection[str]) -> None:
    if len(paths) > MOST_PATHS:
        raise InputError(
            f"The records have more than {MOST_PATHS:,} different fields.",
            "Check that they are Entrez records.",
        )


class _Made(dict[str, ValueT], Generic[ValueT]):
    def __init__(self, make: Callable[[str], ValueT]) -> None:
        self._make = make

    def __missing__(self, key: str) -> ValueT:
        self[key] = self._make(key)
        return self[key]


class Place:
    """One path in a record. `repeated` holds further paths that are known to repeat."""

    def __init__(self, repeated: Collection[str], known: set[str], path: str = "") -> None:
        self._repeated, self._known = repeated, known
        self.path = path
        self.step = path.rpartition("/")[2]
        self.table = MAIN
        self.column = "value"
        self.prefix = ""
        # Whether each element here is a row of `table`.
        self.is_row = False
        self.is_inline = False
        self.is_fragment = False
        self.is_field = False
        self.is_read_last = False
        self.keeps_empty = False
        # The column that takes the element's name, where the name is itself a value.
        self.name_column = ""
        self.last_parent: object = None
        self.children: dict[str, Place] = _Made(self._child)
        self.attributes: dict[str, str] = _Made(self._attribute)
        self.members: dict[str, Place] = _Made(lambda name: self._child(name, listed=True))
        self.names_platform = path.endswith("exp_xml/instrument")
        known.add(path)
        refuse_too_many(known)

    def spare_column(self, column: str, taken: Collection[str]) -> str:
        """A name for a value whose short name another place has taken in the same row."""
        return unused(_joined(self.path.split("/")[1] if self.path else "", column), taken)

    def _attribute(self, name: str) -> str:
        self._known.add(f"{self.path}@{name}")
        refuse_too_many(self._known)
        return _joined(self.prefix, snake_case(name))

    def _child(self, tag: str, listed: bool = False) -> "Place":
        if self.path.count("/") >= DEEPEST_NESTING:
            raise UnreadableError(f"nests deeper than {DEEPEST_NESTING} levels")
        step = "uid" if tag == "Id" and not self.path else snake_case(tag)
        child = Place(self._repeated, self._known, f"{self.path}/{step}")
        child.is_inline = tag.rpartition("}")[2] in _INLINE
        child.is_field = not self.path
        child.is_fragment = child.is_field and (step in _FRAGMENTS or step.endswith("_xml"))
        child.is_read_last = child.is_field and step in _READ_LAST
        child.table = self.table
        if listed or self._lists(step):
            self._start_table(child, "runs" if self.step == "run_set" else self.prefix or "items")
            # The members of `AuthorList` are `Author`s; those of `History` each have a name.
            is_implied = step in _ANY_MEMBER or step[:4] in self.step
            child.name_column = "" if is_implied else "item_name"
        elif (
            step in _REPEATED
            or child.path in self._repeated
            or child.path.endswith(_REPEATED_BELOW)
        ):
            self._start_table(child, _joined(self.prefix, step))
        elif self.step == "library_layout" or self.path.endswith("experiment/platform"):
            child.name_column, child.prefix = self.column, self.prefix
            child.column = _joined(self.prefix, "value")
        else:
            child.column = _joined(self.prefix, step)
            child.prefix = self.prefix if step in _UNSPOKEN else child.column
            child.keeps_empty = not (child.is_fragment or step in _LISTS or step.endswith("_list"))
        return child

    def _lists(self, step: str) -> bool:
        if self.is_row and step not in _ANY_MEMBER and not self.step.endswith("_list"):
            return False
        plural = f"_{self.step}".endswith((f"_{step}s", f"_{step}_set", "_list"))
        return plural or step in _ANY_MEMBER or self.step in _LISTS

    def _start_table(self, child: "Place", name: str) -> None:
        table = name if self.table == MAIN else _joined(self.table, name)
        child.table = f"{table}_list" if table in _RESERVED_TABLES else table
        child.is_row = True
