# Two indices that between them use every kind of prop.
mappings:
  - name: commons_subject
    doc_type: subject
    type: aggregator
    root: subject
    props:
      - name: project_id
      - name: submitter_id
      - name: age
      - name: sex
        value_mappings:
          - f: Female
          - m: Male
    flatten_props:
      - path: demographics
        props:
          - name: race
      - path: visits
        sorted_by: day, desc
        props:
          - {name: last_day, src: day}
          - {name: last_kind, src: kind}
    parent_props:
      - path: studies[design].projects[project_name:name]
    aggregated_props:
      - {name: visit_count, path: visits, fn: count}
      - {name: bmi_min, path: visits, src: bmi, fn: min}
      - {name: bmi_max, path: visits, src: bmi, fn: max}
      - {name: kinds, path: visits, src: kind, fn: list}
      - {name: sample_count, path: visits.samples, fn: count}
      - {name: volume, path: visits.samples, fn: sum}
      - {name: tissues, path: visits.samples, src: tissue, fn: set}
    nested_props:
      - name: visits
        path: visits
        props:
          - name: day
          - name: bmi
        nested_props:
          - name: samples
            path: samples
            props:
              - name: tissue
    joining_props:
      - index: file
        join_on: _subject_id
        props:
          - {name: data_formats, src: data_format, fn: set}
          - {name: file_count, src: _file_id, fn: count}
    filter: {prop: age, op: ">=", value: 18}

  - name: commons_file
    doc_type: file
    type: collector
    root: None
    category: data_file
    props:
      - name: data_format
      - name: file_size
      - name: source_node
    injecting_props:
      subject:
        props:
          - {name: _subject_id, src: id, fn: set}
