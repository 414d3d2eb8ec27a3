# One document for each gene of the ACeDB database.
dataset: ace_genes
asset: ace/genes

mappings:
  - name: n3c_gene
    doc_type: gene
    type: aggregator
    root: gene
    props:
      - name: public_name
      - name: sequence_name
      - name: synonyms
      - name: species
      - name: status
      - name: biotype
      - name: gene_class
      - name: description
      - name: alleles
      - name: strains
      - name: papers
