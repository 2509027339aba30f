# The target `torch`, from the wheel in FLOWRUN_TORCH_PACKAGE. The wheel's own CMake files would demand the headers of
# every CUDA library, none of which the trainer includes.
set(torch_libraries "${FLOWRUN_TORCH_PACKAGE}/lib")
if(NOT EXISTS "${torch_libraries}/libtorch.so")
  message(FATAL_ERROR "FLOWRUN_TORCH_PACKAGE is ${FLOWRUN_TORCH_PACKAGE}, which has no lib/libtorch.so. It should be what "
                      "this prints: python3 -c 'import torch; print(torch.__path__[0])'")
endif()

file(STRINGS "${FLOWRUN_TORCH_PACKAGE}/version.py" torch_wheel_version REGEX "^__version__")
string(REGEX REPLACE ".*'(.*)'" "\\1" torch_wheel_version "${torch_wheel_version}")
string(REGEX MATCH "^[0-9.]+" torch_version "${torch_wheel_version}")

add_library(torch INTERFACE IMPORTED)
target_include_directories(torch INTERFACE "${FLOWRUN_TORCH_PACKAGE}/include"
                           "${FLOWRUN_TORCH_PACKAGE}/include/torch/csrc/api/include")
# No symbol of libtorch.so is used, but it loads the CUDA kernels, which register themselves.
target_link_libraries(torch INTERFACE "-Wl,--push-state,--no-as-needed,${torch_libraries}/libtorch.so,--pop-state"
                      "${torch_libraries}/libtorch_cpu.so" "${torch_libraries}/libc10.so")
