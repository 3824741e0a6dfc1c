site_name: opsolve
site_dir: build/site
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Filling gaps: [inpainting.md, regularizers.md, command.md, files.md]
  - Stating problems: [operators.md, custom.md, pylops.md]
  - Solving them: [solving.md, preconditioning.md, lambda.md, diagnostics.md, mpi.md]
  - learning.md
  - Gallery: [examples.md, gallery.md]
  - Reference: [reference.md, limits.md, figures.md, architecture.md, changelog.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            force_inspection: false
            heading_level: 2
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
