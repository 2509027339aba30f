set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(chosen_architectures "${CMAKE_CUDA_ARCHITECTURES}")
set(CMAKE_CUDA_ARCHITECTURES 75)  # for CMake's trials, before the compiler's version is known
enable_language(CUDA)
find_package(CUDAToolkit 12.8 REQUIRED)  # the first that knows Blackwell

# Machine code for each generation, since a driver cannot compile the PTX of a newer toolkit. PTX is for those to come.
set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100-real 120)
if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
  list(PREPEND CMAKE_CUDA_ARCHITECTURES 60-real 70-real)
  string(APPEND CMAKE_CUDA_FLAGS " -Wno-deprecated-gpu-targets")
endif()
if(chosen_architectures)
  set(CMAKE_CUDA_ARCHITECTURES "${chosen_architectures}")
endif()

# A process has room for one NCCL, so it must be the one that LibTorch loads: beside its wheel, or in its environment.
set(nccl_hint "${FLOWRUN_TORCH_PACKAGE}")
if(torch_wheel_version)
  set(nccl_hint "${FLOWRUN_TORCH_PACKAGE}/../nvidia/nccl")
  cmake_path(NORMAL_PATH nccl_hint)
endif()
find_path(NCCL_INCLUDE_DIR nccl.h HINTS "${nccl_hint}/include" REQUIRED)
find_library(NCCL_LIBRARY NAMES libnccl.so.2 nccl HINTS "${nccl_hint}/lib" REQUIRED)

add_library(flowrun_cuda_headers INTERFACE)
target_include_directories(flowrun_cuda_headers SYSTEM INTERFACE "${NCCL_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
