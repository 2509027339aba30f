find_package(Boost CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus 3.3...<3.4 REQUIRED)  # plugin/parameters/toml_library.hpp includes its parts

# Adds the sources of these folders to a target. In a unity build, each folder is one unit.
function(add_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(folder ${ARGN})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    string(MAKE_C_IDENTIFIER ${folder} group)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  use_precompiled_headers(${target})
endfunction()

add_library(flowrun_runtime STATIC)
add_folders(flowrun_runtime base base/storage image sampler sample plugin plugin/parameters plugin/python
            plugin/remote device graph setup cluster pipeline train train/diagnosis commands/check commands/export
            commands/feed commands/init commands/parity commands/predict commands/profile commands/report commands/verify)
# Highway includes a file once for each instruction set. The last two are plain loops over pixels.
set_source_files_properties(image/kernels.cpp image/oblique.cpp image/resampler.cpp image/store.cpp
                            image/plane_sampling.cpp sample/renumbering.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
target_link_libraries(flowrun_runtime
  PUBLIC flowrun_formats flowrun_python_link TBB::tbb Threads::Threads
  PRIVATE flowrun_onnx Boost::headers hwy::hwy tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS} rt)
target_compile_definitions(flowrun_runtime PRIVATE BOOST_DLL_USE_STD_FS)
# TBB's flow graph downcasts a task after destroying it.
target_compile_options(flowrun_runtime PUBLIC $<$<CONFIG:Sanitize>:-fno-sanitize=vptr>)

# The report's page becomes a string in the program.
foreach(part page.html style.css elements.js charts.js graph.js samples.js analysis.js sections.js)
  string(MAKE_C_IDENTIFIER ${part} name)
  file(READ commands/report/web/${part} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS commands/report/web/${part})
endforeach()
string(CONFIGURE "${page_html}" frame @ONLY)
configure_file(commands/report/frame.hpp.in made/runtime/commands/report/frame.hpp @ONLY)
target_include_directories(flowrun_runtime SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/made")

add_executable(flowrun)
add_folders(flowrun commands/cli)
add_executable(flowrun::program ALIAS flowrun)
target_link_libraries(flowrun PRIVATE flowrun_runtime flowrun_pack_formats CLI11::CLI11)
target_compile_definitions(flowrun PRIVATE FLOWRUN_VERSION="${PROJECT_VERSION}")

# The host behind <flowrun/testing.hpp>.
add_library(flowrun_harness SHARED plugin/harness/harness.cpp)
use_precompiled_headers(flowrun_harness)
add_library(flowrun::harness ALIAS flowrun_harness)
target_link_libraries(flowrun_harness PUBLIC flowrun::sdk PRIVATE flowrun_runtime)
target_link_options(flowrun_harness PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin/harness/harness.map")

add_dependencies(product flowrun flowrun_harness)
