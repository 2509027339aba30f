# Everything that builds, runs and tests flowrun on the CPU. tools/run and tools/test create it on first use.
name: flowrun
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake>=3.28
  - ninja
  - ccache
  - libtorch=2.10.0=cpu_mkl*
  - libopencv=4.13.*=headless*
  - tbb-devel
  - libboost-devel
  - tomlplusplus=3.3
  - libjpeg-turbo=3
  - libhwy
  - pugixml
  - zlib
  - libdeflate
  - libmatio
  - libsentencepiece
  - libcurl
  - openssl
  - xxhash
  - openmpi
  - cli11
  - nlohmann_json
  - rapidjson
  - yaml-cpp
  - dlpack
  - gtest
  - gmock
  - python>=3.12
  - pip
  - numpy
