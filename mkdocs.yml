# `make docs` builds the manual and the API reference in build/site.
site_name: Oarlock
site_dir: build/site
use_directory_urls: false  # The pages open from disk too.
strict: true
validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another host.
  navigation_depth: 2
markdown_extensions: [attr_list]
hooks: [docs/hooks/checkout.py, docs/hooks/reference.py]
exclude_docs: /hooks/
