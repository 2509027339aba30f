cmake_minimum_required(VERSION 3.25)
project(flowrun VERSION 0.1.0 LANGUAGES C CXX)

option(FLOWRUN_BUILD_TESTS "Build the tests" ON)
option(FLOWRUN_BUILD_BENCHMARKS "Build the benchmarks' programs and stages" ${FLOWRUN_BUILD_TESTS})
option(FLOWRUN_WITH_LIBTORCH "Build the trainer and the models" ON)
option(FLOWRUN_WITH_CUDA "Build the stages for NVIDIA GPUs" OFF)
set(FLOWRUN_TORCH_PACKAGE "" CACHE PATH
    "The folder of a pip-installed torch, or a conda environment with LibTorch, to use in place of find_package(Torch)")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The kernels ask for -O3 themselves. Elsewhere it only makes the build longer.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options(-fPIC)  # for programs too, which share precompiled headers with libraries
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Designated initialisers that leave members at their defaults are used on purpose.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wno-missing-field-initializers>")
add_link_options(-pthread)  # a library of its own before glibc 2.34

# The program finds plugins and graphs relative to itself; see runtime/base/locations.cpp.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(FLOWRUN_PLUGIN_FOLDER "${PROJECT_BINARY_DIR}/lib/flowrun/plugins")

find_package(nlohmann_json REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(OpenCV REQUIRED COMPONENTS core imgproc imgcodecs)
if(FLOWRUN_WITH_LIBTORCH)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
endif()
if(FLOWRUN_WITH_LIBTORCH AND FLOWRUN_TORCH_PACKAGE)
  include(cmake/TorchPackage.cmake)
elseif(FLOWRUN_WITH_LIBTORCH)
  find_package(Torch REQUIRED)
  set(torch_version ${Torch_VERSION})
endif()
if(FLOWRUN_WITH_CUDA)
  include(cmake/Cuda.cmake)
endif()

# What a user needs: everything but the tests.
add_custom_target(product ALL)

add_subdirectory(sdk)
include(cmake/Precompiled.cmake)
include(cmake/StageGroup.cmake)
add_subdirectory(formats)
add_subdirectory(runtime)
add_subdirectory(plugins)
add_subdirectory(python)

foreach(graph ssd_voc ssd300_voc ssd512_flat pytorch resnet50 finetune mat_regression nmt_lstm nmt_transformer
              nmt_large_vocab bench_ssd300 bench_resnet224 bench_randaugment224 bench_trivialaugment224 bench_mosaic640
              segment bench_segment512)
  configure_file(graphs/${graph}.toml share/flowrun/graphs/${graph}.toml COPYONLY)
endforeach()
configure_file(runtime/commands/cli/completion/bash.sh share/bash-completion/completions/flowrun COPYONLY)
configure_file(runtime/commands/cli/completion/zsh.zsh share/zsh/site-functions/_flowrun COPYONLY)
configure_file(runtime/commands/cli/completion/fish.fish share/fish/vendor_completions.d/flowrun.fish COPYONLY)

if(FLOWRUN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_library(flowrun_supplement OBJECT tools/bundling/supplement.cpp)  # for the linters; tools/wheel compiles its own
endif()
if(FLOWRUN_BUILD_BENCHMARKS)
  add_subdirectory(tools/benchmarks)
endif()
include(cmake/Install.cmake)
