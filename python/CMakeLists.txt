# The package calls this library through ctypes, so one build serves every Python.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(flowrun_python MODULE ${sources})
use_precompiled_headers(flowrun_python)
target_link_libraries(flowrun_python PRIVATE flowrun_runtime)
target_link_options(flowrun_python PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library.map")
target_compile_definitions(flowrun_python PRIVATE FLOWRUN_VERSION="${PROJECT_VERSION}")
add_dependencies(product flowrun_python)

# With PYTHONPATH naming this binary folder, the package works where it is built.
set(package "${CMAKE_CURRENT_BINARY_DIR}/flowrun")
if(NOT IS_SYMLINK "${package}")
  file(REMOVE_RECURSE "${package}")
endif()
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/flowrun" "${package}" SYMBOLIC)
