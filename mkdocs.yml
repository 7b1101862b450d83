site_name: compsearch-jax
site_description: Comparison-based search in JAX
use_directory_urls: false  # So that the pages open from the disk, with no server.
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the internet.
  navigation_depth: 3
extra_css: [manual.css]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

nav:
  - Home: index.md
  - Study convergence:
      - command.md
      - strategies.md
      - oracles.md
      - papers.md
      - catalogues.md
      - long-runs.md
      - studies.md
  - Embed triplets:
      - embedding.md
      - judgments.md
      - analysis.md
  - In your own JAX code:
      - python.md
      - extending.md
      - embedding-python.md
      - gpu.md
  - Ask people, and learn from searches:
      - preferences.md
      - serving.md
      - collecting.md
      - learning.md
  - Reference:
      - reference.md
      - simulation-reference.md
      - embedding-reference.md
      - server-reference.md
      - json.md
      - files.md
      - methods.md
      - embedding-methods.md
      - measurements.md
      - CHANGELOG.md
      - development.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      # The anchors that GitHub gives, so that a link works there and here.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks.py:AsImported]
            docstring_section_style: list
            docstring_options:
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false  # One line may describe two arguments.
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_overloads: false
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
