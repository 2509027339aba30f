# What the CUDA build adds to environment.yml, in an environment of its own. PyTorch's wheel brings LibTorch, cuDNN and
# NCCL, so this build is also the one that flowrun's wheel holds.
name: flowrun-cuda
channels:
  - conda-forge
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-nvtx-dev
  - libnvjpeg-dev
  - python=3.12
  - pip
  - pip:
      - torch==2.11.0
