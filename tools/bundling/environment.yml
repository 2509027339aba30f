# The programs that make and check the wheel.
name: flowrun-bundling
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - auditwheel>=6.8
      - patchelf>=0.19
