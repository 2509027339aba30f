# Takes the place of environment-cuda.yml for GPUs before Turing, and for drivers before 580. This LibTorch has machine
# code from Maxwell to Blackwell. It is the version in environment.yml, so that both ask for the same other libraries.
# cuDNN 9.11 has dropped Pascal and Volta. NCCL is the one that this LibTorch was built with.
name: flowrun-cuda12
channels:
  - conda-forge
dependencies:
  - cuda-version=12.9
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-nvtx-dev
  - libnvjpeg-dev
  - libtorch=2.10.0=cuda129_mkl*
  - libcudnn=9.10
  - nccl=2.29.3
