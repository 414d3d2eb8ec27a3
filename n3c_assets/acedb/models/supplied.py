"""Models that a user's file need not hold: ACeDB's own, and the lines with coordinates."""

from collections.abc import Iterator

from n3c_assets.acedb.models.wrm import Branch, parse_models

# Their content is a block of raw lines, whatever the models say.
BLOCK_CLASSES = {"longtext": "Content ^text", "dna": "Sequence", "peptide": "Sequence"}

_HUES = ("RED", "GREEN", "BLUE", "YELLOW", "CYAN", "MAGENTA", "ORANGE", "VIOLET", "GRAY")
_COLOURS = (
    *(shade + hue for hue in _HUES for shade in ("", "PALE", "LIGHT", "DARK", "MID")),
    *("BLACK", "BROWN", "CERISE", "PURPLE", "WHITE"),
)

_SPAN = "Int ^start UNIQUE Int ^end"
_SCORED_SPAN = "?Method Int ^start Int ^end UNIQUE Float ^score"
_MATCH = f"?Method Float ^score {_SPAN} Int ^target-start UNIQUE Int ^target-end #Homol_info"
# The parent's class and tag, then the child's class and the tag that leads back, if any.
_PLACEMENTS = (
    ("Sequence", "AGP_fragment", "Sequence", "AGP_parent"),
    ("Sequence", "Allele", "Variation", "Sequence"),
    ("Sequence", "CDS_child", "CDS", "Sequence"),
    ("Sequence", "Expr_profile", "Expr_profile", ""),
    ("Sequence", "Feature_data", "Feature_data", "Sequence"),
    ("Sequence", "Feature_object", "Feature", "Sequence"),
    ("Sequence", "Gene_child", "Gene", "Sequence"),
    ("Sequence", "Genomic_non_canonical", "Sequence", "Canonical_parent"),
    ("Sequence", "Homol_data", "Homol_data", "Sequence"),
    ("Sequence", "Nongenomic", "Sequence", "Genomic_parent"),
    ("Sequence", "Oligo_set", "Oligo_set", "Canonical_parent"),
    ("Sequence", "Operon", "Operon", "Canonical_parent"),
    ("Sequence", "PCR_product", "PCR_product", "Canonical_parent"),
    ("Sequence", "Pseudogene", "Pseudogene", "Sequence"),
    ("Sequence", "Transcript", "Transcript", "Sequence"),
    ("Sequence", "Transposon", "Transposon", "Sequence"),
    ("Sequence", "Pseudogene_child", "Pseudogene", ""),
    ("PCR_product", "Expr_profile", "Expr_profile", "PCR_product"),
    ("Transposon", "CDS_child", "CDS", "Transposon"),
    ("Transposon", "Pseudogene_child", "Pseudogene", "Transposon"),
)
_HOMOLOGY_TARGETS = {
    "DNA": "Sequence",
    "Expr": "Expr_pattern",
    "Homol": "Homol_data",
    "Motif": "Motif",
    "MSPeptide": "Mass_spec_peptide",
    "Oligo_set": "Oligo_set",
    "Pep": "Protein",
    "RNAi": "RNAi",
    "SAGE": "SAGE_tag",
    "Structure": "Structure_data",
}
_INTRON_WITNESSES = ("cDNA", "EST", "False", "Inconsistent", "mRNA", "OST", "RST", "UTR")


def complete(roots: dict[str, Branch], is_annotated: bool) -> None:
    """Add to the user's models, by lower-case name, what they leave out."""
    given = set(roots)
    for line in _system_lines():
        _add(roots, line, given - set(BLOCK_CLASSES))
    if not is_annotated:
        return
    # Annotated models leave out where things lie on a sequence, but their dumps do not.
    for key in given - set(BLOCK_CLASSES):
        root = roots[key]
        if not root.is_hash and all(b.word.lower() != "method" for b in root.descendants()):
            _add(roots, f"{root.word} Method UNIQUE ?Method", set())
    for line in _coordinate_lines():
        if line.split()[0][1:].lower() in given:
            _add(roots, line, set())
    for line in _coordinate_hash_lines():
        _add(roots, line, given)


def _system_lines() -> Iterator[str]:
    for name in ("LongText", "DNA", "Peptide"):
        yield f"?{name} {BLOCK_CLASSES[name.lower()]} UNIQUE Text"
    yield "?Keyword"
    for data in ("Session Int", "Start DateType", "Finish DateType", "User Text"):
        yield f"?UserSession {data}"
    for colour in _COLOURS:
        yield f"#Colour UNIQUE {colour}"


def _coordinate_lines() -> Iterator[str]:
    yield f"?Sequence Structure Subsequence ?Sequence UNIQUE {_SPAN}"
    for parent, tag, child, back in _PLACEMENTS:
        group = "Structure" if parent == "Transposon" else "SMap"
        once = "" if tag == "AGP_fragment" else "UNIQUE"
        yield f"?{parent} {group} S_child {tag} ?{child} {once} {_SPAN} #SMap_info"
        if back:
            yield f"?{child} SMap S_parent UNIQUE {back} UNIQUE ?{parent} INXREF {tag}"
    for holder in ("Homol_data", "Protein"):
        for kind, target in _HOMOLOGY_TARGETS.items():
            yield f"?{holder} Homol {kind}_homol ?{target} {_MATCH}"
    for holder in ("Feature_data", "Protein"):
        yield f"?{holder} Feature {_SCORED_SPAN} UNIQUE Text ^note #Feature_info"
    yield "?Feature_data Splices Confirmed_intron Int ^start Int ^end #Splice_confirmation"
    for end in (3, 5):
        yield f"?Feature_data Splices Predicted_{end} {_SCORED_SPAN}"


def _coordinate_hash_lines() -> Iterator[str]:
    block = "Int UNIQUE Int UNIQUE Int"
    data = {
        "SMap_info": ["Method UNIQUE ?Method", f"Mapping Align {block}", "Mismatch Int"],
        "Feature_info": ["EMBL_qualifier Text"],
        "Homol_info": [
            *(f"Align{kind} {block}" for kind in ("", "DNAPep", "PepDNA")),
            *("Align_id Text", "Target_species UNIQUE ?Species"),
        ],
        "Splice_confirmation": [
            *(f"{witness} ?Sequence" for witness in _INTRON_WITNESSES),
            *("Homology Text", "Mass_spec ?Mass_spec_peptide", "RNASeq ?Analysis Int"),
        ],
    }
    return (f"#{name} {line}" for name, lines in data.items() for line in lines)


def _add(roots: dict[str, Branch], line: str, finished: set[str]) -> None:
    """Add one line of a model, unless that model is finished."""
    [extra] = parse_models(line)
    key = extra.word[1:].lower()
    if key not in roots or key in BLOCK_CLASSES:
        roots[key] = extra
    elif key not in finished:
        _graft(roots[key], extra)


def _graft(branch: Branch, extra: Branch) -> None:
    present = {tag.word.lower(): tag for tag in branch.tags}
    for tag in extra.tags:
        if tag.word.lower() in present:
            _graft(present[tag.word.lower()], tag)
        else:
            branch.children.append(tag)
