# One document for each second-level biomarker ID. To change it, copy this file into the
# project's `mappings` folder.
dataset: biomarker_tables
asset: biomarkers/merged_records

mappings:
  - name: n3c_biomarker
    doc_type: biomarker
    type: aggregator
    root: biomarker
    props:
      - name: biomarker_canonical_id
      - name: biomarker
      - name: condition_id
      - name: condition
      - name: exposure_agent_id
      - name: exposure_agent
    aggregated_props:
      - {name: roles, path: role, src: role, fn: set}
      - {name: component_count, path: component, fn: count}
      - {name: entities, path: component, src: entity, fn: set}
      - {name: entity_ids, path: component, src: entity_id, fn: set}
      - {name: entity_types, path: component, src: entity_type, fn: set}
      - {name: entity_synonyms, path: term, src: synonym, fn: set}
      - {name: specimens, path: term, src: specimen, fn: set}
      - {name: loinc_codes, path: term, src: loinc_code, fn: set}
