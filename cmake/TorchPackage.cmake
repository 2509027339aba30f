# The target `torch`, from the wheel or the conda environment in FLOWRUN_TORCH_PACKAGE. LibTorch's own CMake files would
# demand the headers of every CUDA library, none of which the trainer includes.
set(torch_libraries "${FLOWRUN_TORCH_PACKAGE}/lib")
if(NOT EXISTS "${torch_libraries}/libtorch.so")
  message(FATAL_ERROR "FLOWRUN_TORCH_PACKAGE is ${FLOWRUN_TORCH_PACKAGE}, which has no lib/libtorch.so. It should be what "
                      "this prints: python3 -c 'import torch; print(torch.__path__[0])'")
endif()

add_library(torch INTERFACE IMPORTED)
if(EXISTS "${FLOWRUN_TORCH_PACKAGE}/version.py")
  file(STRINGS "${FLOWRUN_TORCH_PACKAGE}/version.py" torch_wheel_version REGEX "^__version__")
  string(REGEX REPLACE ".*'(.*)'" "\\1" torch_wheel_version "${torch_wheel_version}")
  string(REGEX MATCH "^[0-9.]+" torch_version "${torch_wheel_version}")
else()
  file(READ "${FLOWRUN_TORCH_PACKAGE}/include/torch/headeronly/version.h" torch_version)
  string(REGEX MATCH "\"([0-9]+[.][0-9]+[.][0-9]+)" torch_version "${torch_version}")
  set(torch_version "${CMAKE_MATCH_1}")
  # The compiler's environment has a LibTorch of the same names, for the CPU alone, and the compiler ends every search
  # path with that folder. This one comes first. Its own dependencies are left to the loader.
  target_link_options(torch INTERFACE "LINKER:-rpath,${torch_libraries}" "LINKER:-rpath-link,${torch_libraries}"
                      "LINKER:--allow-shlib-undefined")
endif()

target_include_directories(torch INTERFACE "${FLOWRUN_TORCH_PACKAGE}/include"
                           "${FLOWRUN_TORCH_PACKAGE}/include/torch/csrc/api/include")
# No symbol of libtorch.so is used, but it loads the CUDA kernels, which register themselves.
target_link_libraries(torch INTERFACE "-Wl,--push-state,--no-as-needed,${torch_libraries}/libtorch.so,--pop-state"
                      "${torch_libraries}/libtorch_cpu.so" "${torch_libraries}/libc10.so")
