find_package(Boost CONFIG REQUIRED)
find_package(RapidJSON CONFIG REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_path(DEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# File formats that both the runtime and plugins speak. They depend on the SDK alone.
add_library(flowrun_formats STATIC
  checksum.cpp checksum_list.cpp encoding.cpp exact_json.cpp files.cpp formatted.cpp json.cpp json_parser.cpp limits.cpp
  log_file.cpp made_once.cpp new_files.cpp safetensors.cpp step_log.cpp text.cpp)
target_include_directories(flowrun_formats PUBLIC "${PROJECT_SOURCE_DIR}")
target_include_directories(flowrun_formats SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}" ${RapidJSON_INCLUDE_DIRS})
target_link_libraries(flowrun_formats PUBLIC flowrun::sdk PRIVATE Boost::headers nlohmann_json::nlohmann_json)
# Most plugins use a small part of it, and the wheel would hold all of it in each.
target_compile_options(flowrun_formats PRIVATE $<$<CONFIG:Release>:-ffunction-sections>)
target_link_options(flowrun_formats INTERFACE $<$<CONFIG:Release>:LINKER:--gc-sections>)
# COCO's files have up to 4 GiB, which the parser reads faster with its parts inlined.
set_source_files_properties(json_parser.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>
                            SKIP_PRECOMPILE_HEADERS ON)

# Packs, and the formats that they and their kin are made of.
add_library(flowrun_pack_formats STATIC
  file_window.cpp gzip.cpp npy.cpp pack_index.cpp pack_sample.cpp pack_writer.cpp recordio.cpp tar.cpp)
target_link_libraries(flowrun_pack_formats PUBLIC flowrun_formats PRIVATE ${DEFLATE_LIBRARY})
target_include_directories(flowrun_pack_formats SYSTEM PRIVATE "${DEFLATE_INCLUDE_DIR}")

# The link to a process of Python.
add_library(flowrun_python_link STATIC channel.cpp python_process.cpp)
target_link_libraries(flowrun_python_link PUBLIC flowrun_formats)

add_library(flowrun_pth STATIC pickle.cpp pth.cpp zip.cpp)
target_link_libraries(flowrun_pth PUBLIC flowrun_formats PRIVATE ZLIB::ZLIB)

add_library(flowrun_onnx STATIC onnx.cpp)
target_link_libraries(flowrun_onnx PUBLIC flowrun_formats)

foreach(library flowrun_formats flowrun_onnx flowrun_pack_formats flowrun_pth flowrun_python_link)
  use_precompiled_headers(${library})
endforeach()
