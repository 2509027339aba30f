# The programs that tests/viewers opens flowrun's files with.
name: flowrun-viewers
channels:
  - conda-forge
dependencies:
  - python=3.12
  - firefox
  - gtk3  # Firefox needs these three, and does not say so
  - alsa-lib
  - fonts-conda-forge
  - geckodriver
  - selenium>=4.40
  - tensorboard
  - jsonschema
