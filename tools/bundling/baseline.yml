# The oldest C++ library that the wheel must run with: that of RHEL 8, on which manylinux_2_28 is based.
name: flowrun-baseline
channels:
  - conda-forge
dependencies:
  - libstdcxx-ng=8.5
  - libgcc-ng=8.5
