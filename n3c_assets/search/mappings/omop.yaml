# One document for each person, with the names of concepts. To change it, or to index another
# set, copy this file into the project's `mappings` folder.
dataset: safe_harbor
asset: safe_harbor
lookups:
  - {dataset: vocab, asset: vocab}
links:
  "*.*_concept_id": concept.concept_id

mappings:
  - name: n3c_person
    doc_type: person
    type: aggregator
    root: person
    props:
      - name: year_of_birth
      - name: is_age_90_or_older
      - name: data_partner_id
    flatten_props:
      - path: gender_concept_id
        props: [{name: gender, src: concept_name}]
      - path: race_concept_id
        props: [{name: race, src: concept_name}]
      - path: ethnicity_concept_id
        props: [{name: ethnicity, src: concept_name}]
      - path: location
        props: [{name: state}, {name: zip}]
    aggregated_props:
      - {name: visit_count, path: visit_occurrence, fn: count}
      - {name: first_visit_date, path: visit_occurrence, src: visit_start_date, fn: min}
      - {name: last_visit_date, path: visit_occurrence, src: visit_start_date, fn: max}
      - {name: visit_types, path: visit_occurrence.visit_concept_id, src: concept_name, fn: set}
      - {name: condition_count, path: condition_occurrence, fn: count}
      - name: conditions
        path: condition_occurrence.condition_concept_id
        src: concept_name
        fn: set
      - {name: drug_count, path: drug_exposure, fn: count}
      - {name: drugs, path: drug_exposure.drug_concept_id, src: concept_name, fn: set}
      - {name: procedure_count, path: procedure_occurrence, fn: count}
      - name: procedures
        path: procedure_occurrence.procedure_concept_id
        src: concept_name
        fn: set
      - {name: measurement_count, path: measurement, fn: count}
      - {name: measurements, path: measurement.measurement_concept_id, src: concept_name, fn: set}
      - {name: observations, path: observation.observation_concept_id, src: concept_name, fn: set}
      - {name: death_date, path: death, src: death_date, fn: min}
