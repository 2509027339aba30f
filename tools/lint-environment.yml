# The linters, apart from environment.yml so that users never download them.
name: flowrun-lint
channels:
  - conda-forge
dependencies:
  - clang-tools=22
  - clang=22
  - python=3.12
  - ruff
  - mypy
  - shellcheck
