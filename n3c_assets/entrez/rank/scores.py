"""A study's facts, and the score that they earn. Each part runs from 0 to 1."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from n3c_assets.core.errors import InputError
from n3c_assets.core.sql import literal
from n3c_assets.entrez.settings import Weights


class Part(NamedTuple):
    sql: str
    meaning: str


PARTS = {
    "samples": Part("log10(greatest(samples, 1)) / 3", "Logarithmic, from 1 to 1,000 samples."),
    "depth": Part(
        "(log10(greatest(bases_per_sample, 1)) - 7) / 3",
        "The median bases of a sample; logarithmic, from 10 million to 10 billion.",
    ),
    "completeness": Part(
        "attributes_per_sample / 10", "The filled attributes of an average sample, up to 10."
    ),
    "design": Part(
        "0.5 * (compared_by IS NOT NULL)::INT + 0.25 * paired_share + 0.25 * is_uniform::INT",
        "Half for an attribute that sorts samples into replicated groups, a quarter for paired "
        "reads, and a quarter for one strategy on one instrument.",
    ),
    "paper": Part("(papers IS NOT NULL)::INT", "A linked publication."),
    "open_access": Part("open_share", "The share of its data that is public."),
    "date": Part(
        "pow(0.5, (max(published) OVER () - published) / (5 * 365.25))",
        "Halves with every five years before the newest study.",
    ),
    "terms": Part(
        "term_share", "The share of your terms found in its titles, description and attributes."
    ),
}
# Groups by these names are bookkeeping, not a comparison.
_NOT_FACTORS = "replica|batch|lane|barcode|date|^(ena|insdc)_|biosample_?model|(^|_)id$|alias"


def weights_in_use(weights: Weights, terms: Sequence[str]) -> dict[str, float]:
    """The points that each part can earn, of 100 in all."""
    given = {name: weight * bool(name != "terms" or terms) for name, weight in weights}
    if not (total := sum(given.values())):
        raise InputError("No weight applies.", "Raise one under [entrez.weights] in n3c.toml.")
    return {name: 100 * weight / total for name, weight in given.items()}


def ranking_query(weights: Weights, terms: Sequence[str], query: str = "") -> str:
    """Over the merged tables. `query` keeps only the studies that it found."""
    points = ", ".join(
        f"round({most}::DOUBLE * least(1, greatest(0, {PARTS[name].sql})), 2) AS points_{name}"
        for name, most in weights_in_use(weights, terms).items()
    )
    wanted = f"WHERE list_contains(studies.queries, {literal(query)})" if query else ""
    return f"""
    WITH members AS (
        SELECT study, coalesce(sample, experiment) AS sample FROM experiments
        UNION SELECT study, sample FROM samples UNION SELECT study, sample FROM assemblies
    ), reads AS (
        SELECT experiments.* REPLACE (coalesce(experiments.bases, of_runs.bases) AS bases)
        FROM experiments LEFT JOIN (
            SELECT experiment, sum(bases) AS bases FROM runs GROUP BY experiment
        ) AS of_runs USING (experiment)
    ), described AS (
        SELECT DISTINCT study, sample, name, lower(trim(value)) AS value
        FROM members JOIN attributes ON accession = sample
    ), of_samples AS (
        SELECT members.study, count(sample) AS samples, avg((access = 'public')::INT) AS open_share,
            min(published) AS published,
            string_agg(DISTINCT organism, '; ' ORDER BY organism) AS organisms
        FROM members LEFT JOIN samples USING (sample) GROUP BY ALL
    ), of_experiments AS (
        SELECT study, count(*) AS experiments, min(published) AS published,
            avg(coalesce(upper(layout) = 'PAIRED', false)::INT) AS paired_share,
            avg((access = 'public')::INT) AS open_share,
            string_agg(DISTINCT strategy, '; ' ORDER BY strategy) AS strategies,
            min(strategy || instrument) = max(strategy || instrument) AS is_uniform
        FROM reads GROUP BY study
    ), depths AS (
        SELECT study, median(bases)::BIGINT AS bases_per_sample FROM (
            SELECT study, sum(bases)::DOUBLE AS bases FROM reads
            GROUP BY study, coalesce(sample, experiment)) GROUP BY study
    ), filled AS (
        SELECT study, count(*) AS cells FROM (SELECT DISTINCT study, sample, name FROM described)
        GROUP BY study
    ), factors AS (
        SELECT study, string_agg(name, '; ' ORDER BY name) AS compared_by FROM (
            SELECT study, name FROM (
                SELECT study, name, count(*) AS size FROM described GROUP BY study, name, value)
            JOIN of_samples USING (study)
            WHERE NOT regexp_matches(name, '{_NOT_FACTORS}') GROUP BY study, name
            HAVING count(*) FILTER (size > 1) > 1 AND 2 * sum(size) FILTER (size > 1) > sum(size)
                AND max(size) < max(samples))
        GROUP BY study
    ), cited AS (
        SELECT study, string_agg(DISTINCT paper, '; ' ORDER BY paper) AS papers
        FROM papers GROUP BY study
    ), known_as AS (
        SELECT study, string_agg(alias, '; ' ORDER BY alias) AS also_known_as
        FROM aliases GROUP BY study
    ), matched AS ({_matched(terms)}), facts AS (
        SELECT study, title, greatest(samples, stated_samples, 0) AS samples,
            coalesce(experiments, 0) AS experiments, coalesce(organisms, organism) AS organisms,
            strategies, bases_per_sample,
            round(coalesce(cells / samples, 0), 2) AS attributes_per_sample, compared_by,
            round(coalesce(paired_share, 0), 3) AS paired_share,
            coalesce(is_uniform, false) AS is_uniform, papers,
            round(coalesce(e.open_share, s.open_share, (access = 'public')::INT), 3) AS open_share,
            coalesce(least(studies.published, e.published, s.published), registered) AS published,
            matched_terms, round(coalesce(term_share, 0), 3) AS term_share, also_known_as,
            array_to_string(queries, '; ') AS queries, description
        FROM studies LEFT JOIN of_samples AS s USING (study)
        LEFT JOIN of_experiments AS e USING (study) LEFT JOIN depths USING (study)
        LEFT JOIN filled USING (study) LEFT JOIN factors USING (study) LEFT JOIN cited USING (study)
        LEFT JOIN known_as USING (study) LEFT JOIN matched USING (study)
        {wanted}
    ), scored AS (
        SELECT study, title, round({" + ".join(f"points_{name}" for name in PARTS)}, 2) AS score,
            * EXCLUDE (study, title)
        FROM (SELECT {points}, * FROM facts)
    )
    SELECT row_number() OVER (ORDER BY score DESC, study) AS rank, * FROM scored ORDER BY rank"""


def _matched(terms: Sequence[str]) -> str:
    """The terms that stand as whole words anywhere in a study's text."""
    tests = [
        f"if(bool_or(regexp_matches(text, {literal(_as_words(term))}, 'i')), {literal(term)}, NULL)"
        for term in terms
    ]
    if not tests:
        return "SELECT '' AS study, '' AS matched_terms, 0::DOUBLE AS term_share LIMIT 0"
    return f"""
        SELECT study, nullif(array_to_string(found, '; '), '') AS matched_terms,
            list_count(found) / {len(terms)} AS term_share
        FROM (SELECT study, [{", ".join(tests)}] AS found FROM (
            SELECT study, unnest([title, description, organism]) AS text FROM studies
            UNION ALL SELECT study, unnest([title, strategy]) FROM experiments
            UNION ALL SELECT members.study, unnest([title, organism])
                FROM members JOIN samples USING (sample)
            UNION ALL SELECT study, value FROM described
            UNION ALL SELECT study, value FROM studies JOIN attributes ON accession = study
            UNION ALL SELECT study, paper_title FROM papers JOIN articles ON paper = pmid
        ) GROUP BY study)"""


def _as_words(term: str) -> str:
    words = r"[\s_-]+".join(map(re.escape, re.split(r"[\s_-]+", term)))
    return rf"(^|[^\pL\pN]){words}($|[^\pL\pN])"
