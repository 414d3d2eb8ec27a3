load_from:
  - python_module:
      module_name: n3c_assets.definitions
      location_name: n3c_assets
