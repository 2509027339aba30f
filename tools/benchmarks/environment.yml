# The libraries that tools/bench compares flowrun with, for speed and for results, apart from environment.yml so that users never download them.
name: flowrun-peers
channels:
  - conda-forge
dependencies:
  - python=3.11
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
      - albumentations==2.0.8
      - litdata==0.2.78
      - nvidia-dali-cuda130==2.4.0
      - spdl==0.8.0
      - timm==1.0.32
      - ultralytics==8.4.190
      - webdataset==1.0.2
