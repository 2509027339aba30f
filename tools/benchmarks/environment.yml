# The libraries that tools/bench compares flowrun with, for speed and for results, apart from environment.yml so that users never download them.
name: flowrun-peers
channels:
  - conda-forge
dependencies:
  - python=3.11
  - nvidia-dali-python=1.53
  - py-opencv=4.13.*=headless*
  - pytorch=2.10.0=cpu_mkl*
  - torchvision=*=cpu*
  - ffmpeg=8  # SPDL decodes with it
  - scipy
  - h5py
  - safetensors
  - pycocotools
  - sacrebleu
  - sentencepiece
  - pip
  - pip:
      - spdl==0.8.0
