add_library(flowrun_sdk INTERFACE)
add_library(flowrun::sdk ALIAS flowrun_sdk)
target_include_directories(flowrun_sdk INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
target_compile_features(flowrun_sdk INTERFACE cxx_std_20)

include(cmake/FlowrunStage.cmake)

# The build folder is laid out as an installed flowrun is, so it serves as one.
set(package "${PROJECT_BINARY_DIR}/lib/cmake/flowrun")
cmake_path(GET ZLIB_LIBRARY_RELEASE PARENT_PATH library_folder)
configure_file(cmake/flowrun-config.cmake.in "${package}/flowrun-config.cmake" @ONLY)
configure_file(cmake/FlowrunStage.cmake "${package}" COPYONLY)
configure_file(cmake/stage.map "${package}" COPYONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file("${package}/flowrun-config-version.cmake" COMPATIBILITY AnyNewerVersion)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/flowrun")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include" SYMBOLIC)
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/examples" "${PROJECT_BINARY_DIR}/share/flowrun/examples" SYMBOLIC)
