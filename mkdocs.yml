site_name: tabrl
site_description: Fast, exact and honest tools for finite Markov decision processes
site_dir: build/site
strict: true
hooks: [docs/hooks.py] # adds the front page, the reference and the navigation
exclude_docs: |
  /hooks.py
  __pycache__/
watch: [src, README.md, CONTRIBUTING.md, CHANGELOG.md]

validation:
  anchors: warn

theme:
  name: material
  font: false # so that the site loads nothing from elsewhere
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that forges give to headings, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            filters: ["!^_", "!^check_loaded$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
