site_name: conv_ops
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - Quick start: index.md
  - Installing: install.md
  - Guide:
      - conventions.md
      - convolution.md
      - tiles.md
      - limits.md
      - performance.md
  - Frameworks:
      - torch.md
      - jax.md
      - dask.md
      - capi.md
      - migration.md
  - Backends:
      - backends.md
      - cuda.md
      - webgpu.md
      - plugins.md
  - api.md
  - architecture.md
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - attr_list
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_overloads: false
