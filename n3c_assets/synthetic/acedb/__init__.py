"""A made-up ACeDB database, dumped as ACeDB would: by class, with stamps and both ends of XREFs."""

import random
from collections import defaultdict
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

GENES_PER_CLONE = 10
_SPECIES = "Vermis fictus"
_PEOPLE = 40
_WORDS = [
    "adult",
    "binding",
    "cell",
    "cuticle",
    "domain",
    "embryo",
    "encodes",
    "expressed",
    "germline",
    "growth",
    "kinase",
    "larval",
    "membrane",
    "muscle",
    "neuron",
    "pathway",
    "predicted",
    "protein",
    "receptor",
    "regulates",
    "required",
    "signalling",
]

PATCH = """Gene : "WBGene00000001"
-D Other_name
Public_name "demo-1"
Concise_description "Renamed by the demo's patch." Curator_confirmed "Person1"

Variation : "__ALLOCATE__new"
Public_name "dm1"
Gene "WBGene00000001" Frameshift

-R Gene "WBGene00000003" "WBGene00000002"
"""


def write_models(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(files(__name__).joinpath("models.wrm").read_bytes())
    return path


def write_dump(folder: Path, size: int, seed: int = 0) -> int:
    """Write a file for each class, of about `size` bytes in all. Gives the number of genes."""
    folder.mkdir(parents=True, exist_ok=True)
    maker = _Maker(random.Random(seed))
    written = clones = 0
    with ExitStack() as stack:
        outputs = {}
        maker.add_fixtures()
        while written < size:
            maker.add_clone(clones)
            clones += 1
            for class_name, text in maker.take():
                if class_name not in outputs:
                    path = folder / f"dump_A_{class_name}.1.ace"
                    outputs[class_name] = stack.enter_context(path.open("w", encoding="utf-8"))
                written += outputs[class_name].write(text)
    return clones * GENES_PER_CLONE


class _Maker:
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._lines: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._born: dict[tuple[str, str], str] = {}
        self._variations = 0
        self._stamps = sorted(self._stamp() for _ in range(20_000))

    def _stamp(self) -> str:
        pick = self._chance.randrange
        day = f"{pick(2001, 2025)}-{pick(1, 13):02}-{pick(1, 29):02}"
        return f' -O "{day}_{pick(24):02}:{pick(60):02}:{pick(60):02}_curator{pick(12)}"'

    def _later(self, first: int) -> str:
        return self._stamps[self._chance.randrange(first, len(self._stamps))]

    def _prose(self, words: int) -> str:
        return " ".join(self._chance.choices(_WORDS, k=words))

    def _line(self, subject: tuple[str, str], stamp: str, *tokens: object, more: str = "") -> None:
        self._born[subject] = min(stamp, self._born.get(subject, stamp))
        rest = "".join(f" {token}{stamp}" for token in tokens[1:])
        self._lines[subject].append(f"{tokens[0]}\t{stamp}{rest}{more}\n")

    def take(self) -> list[tuple[str, str]]:
        paragraphs = [
            (kind, f'{kind} : "{name}"{self._born[kind, name]}\n{"".join(dict.fromkeys(lines))}\n')
            for (kind, name), lines in self._lines.items()
        ]
        self._lines.clear()
        self._born.clear()
        return paragraphs

    def add_fixtures(self) -> None:
        first = self._stamps[0]
        self._line(("Species", _SPECIES), first, "Common_name", '"made-up worm"')
        for method in ("repeat", "blastx"):
            self._line(("Method", method), first, "Purpose", f'"{self._prose(4)}"')
        for person in range(_PEOPLE):
            self._line(("Person", f"Person{person}"), first, "Full_name", f'"Person {person}"')

    def add_clone(self, number: int) -> None:
        chance = self._chance
        era = chance.randrange(len(self._stamps) // 2)
        stamp, clone = self._stamps[era], ("Sequence", f"C{number}")
        self._line(clone, stamp, "Length", 40_000)
        papers = [self._paper(f"Paper{number * 3 + n:08}", era) for n in range(3)]
        for n in range(GENES_PER_CLONE):
            gene = ("Gene", f"WBGene{number * GENES_PER_CLONE + n + 1:08}")
            span = [n * 4000 + 1, n * 4000 + chance.randrange(500, 4000)][:: chance.choice((1, -1))]
            self._line(clone, stamp, "SMap", "S_child", "Gene_child", f'"{gene[1]}"', *span)
            self._line(gene, stamp, "SMap", "S_parent", "Sequence", f'"{clone[1]}"')
            self._gene(gene, era, papers)
        for kind in ("Feature_data", "Homol_data"):
            self._line(clone, stamp, "SMap", "S_child", kind, f'"{clone[1]}:{kind}"', 1, 40_000)
        features, matches = (
            ("Feature_data", f"{clone[1]}:Feature_data"),
            ("Homol_data", f"{clone[1]}:Homol_data"),
        )
        for start in chance.sample(range(1, 39_000), 20):
            score = chance.randrange(2000) / 10
            self._line(features, stamp, "Feature", '"repeat"', start, start + 90, score, '"tandem"')
            protein = f"PR{number}.{start % 7}"
            self._line(("Protein", protein), stamp, "Method", '"blastx"')
            hit = (f'"{protein}"', '"blastx"', score, start, start + 299, 1, 100)
            self._line(matches, stamp, "Homol", "Pep_homol", *hit)

    def _paper(self, name: str, era: int) -> tuple[str, str]:
        paper, stamp = ("Paper", name), self._later(era)
        self._line(paper, stamp, "Title", f'"{self._prose(10)}"')
        for person in self._chance.sample(range(_PEOPLE), 4):
            self._line(paper, stamp, "Author", f'"Person{person}"')
        self._line(paper, stamp, "Abstract", f'"{name}"')
        self._born["LongText", name] = stamp
        self._lines["LongText", name] = [
            f"{self._prose(90)}\n\n{self._prose(60)}\n***LongTextEnd***\n"
        ]
        return paper

    def _gene(self, gene: tuple[str, str], era: int, papers: list[tuple[str, str]]) -> None:
        chance, line, stamp = self._chance, self._line, self._stamps[era]
        name, serial = f'"{gene[1]}"', int(gene[1][6:])
        person = f'"Person{chance.randrange(_PEOPLE)}"'
        line(
            gene,
            stamp,
            "Identity",
            "Name",
            "Public_name",
            f'"{chance.choice(_WORDS)[:3]}-{serial}"',
        )
        line(gene, self._later(era), "Identity", "Name", "Other_name", f'"CLONE_{serial}"')
        line(gene, stamp, "Identity", "Species", f'"{_SPECIES}"')
        line(gene, self._later(era), "Identity", "Version", 2)
        line(gene, stamp, "Identity", "Status", "Live")
        for version, when in enumerate((stamp, self._later(era)), 1):
            line(gene, when, "Identity", "History", version, when[5:24], person)
        for database in ("Orthologs", "Proteins", "Atlas"):
            line(
                gene,
                stamp,
                "Links",
                "Database",
                f'"{database}"',
                '"id"',
                f'"{database[0]}{serial}"',
            )
        text = f'"{self._prose(45)}\\; see https:\\/\\/example.org\\/{serial}"'
        for paper in chance.sample(papers, 2):
            later = self._later(era)
            cited = f' Paper_evidence{later} "{paper[1]}"{later}'
            line(gene, stamp, "Concise_description", text, more=cited)
            line(gene, later, "Links", "Reference", f'"{paper[1]}"')
            line(paper, later, "Gene", name, "Curator_confirmed", person)
        for n in range(chance.randrange(4)):
            experiment, later = ("Experiment", f"Experiment{serial}.{n}"), self._later(era)
            line(experiment, later, "Target", name, chance.randrange(1000) / 100)
            line(experiment, later, "Date", later[5:15])
            line(experiment, later, "Reference", f'"{papers[0][1]}"')
            evidence = ("Inferred_automatically", '"screen"') * (chance.random() < 0.2)
            line(gene, later, "Links", "Tested_by", f'"{experiment[1]}"', *evidence)
        for _ in range(int(chance.paretovariate(1.5) * 2) % 200):
            self._variation(gene, self._later(era))
        if chance.random() < 0.3:
            line(gene, stamp, "Links", "Strain", f'"S{serial}"')
            line(("Strain", f"S{serial}"), stamp, "Gene", name)

    def _variation(self, gene: tuple[str, str], stamp: str) -> None:
        self._variations += 1
        chance, line = self._chance, self._line
        variation = ("Variation", f"WBVar{self._variations:08}")
        line(variation, stamp, "Public_name", f'"v{self._variations}"')
        line(
            variation,
            stamp,
            "Gene",
            f'"{gene[1]}"',
            "Missense",
            chance.randrange(900),
            "Inferred_automatically",
            '"mapper"',
        )
        line(
            gene,
            stamp,
            "Links",
            "Allele",
            f'"{variation[1]}"',
            "Inferred_automatically",
            '"overlap"',
        )
        flanks = ("".join(chance.choices("acgt", k=30)) for _ in range(2))
        line(variation, stamp, "Flanks", *(f'"{flank}"' for flank in flanks))
        line(
            variation,
            stamp,
            "Change",
            "Substitution",
            *(f'"{base}"' for base in chance.sample("acgt", 2)),
        )
        line(variation, stamp, "Sequenced")
