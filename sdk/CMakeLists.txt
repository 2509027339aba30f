# Stands alone: a project outside the tree may add_subdirectory() this folder and call flowrun_add_stage.
add_library(flowrun_sdk INTERFACE)
add_library(flowrun::sdk ALIAS flowrun_sdk)
target_include_directories(flowrun_sdk INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
target_compile_features(flowrun_sdk INTERFACE cxx_std_20)

include(cmake/FlowrunStage.cmake)
