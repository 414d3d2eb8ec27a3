# One document for each ranked study.
dataset: entrez/ranked
asset: entrez/ranked

mappings:
  - name: n3c_study
    doc_type: study
    type: aggregator
    root: ranking
    props:
      - name: rank
      - name: study
      - name: title
      - name: description
      - name: score
      - name: samples
      - name: experiments
      - name: organisms
      - name: strategies
      - name: bases_per_sample
      - name: attributes_per_sample
      - name: compared_by
      - name: paired_share
      - name: papers
      - name: open_share
      - name: published
      - name: matched_terms
      - name: also_known_as
      - name: queries
