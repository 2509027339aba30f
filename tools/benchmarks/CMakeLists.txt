add_executable(plain_decode plain_decode.cpp)
target_link_libraries(plain_decode PRIVATE flowrun::harness flowrun_read JPEG::JPEG)

add_executable(scale_mosaics scale_mosaics.cpp)
target_link_libraries(scale_mosaics PRIVATE flowrun::harness flowrun_read opencv_imgcodecs opencv_imgproc)

add_executable(zipf_corpus zipf_corpus.cpp)
target_link_libraries(zipf_corpus PRIVATE flowrun_zipf)

add_executable(slow_proxy slow_proxy.cpp)

foreach(name narrow_storage scale_slow_storage)
  add_library(${name} MODULE ${name}.cpp)
  target_compile_options(${name} PRIVATE -U_FORTIFY_SOURCE)  # which would define pread inline
endforeach()

foreach(name scale_empty scale_pass)
  flowrun_add_stage(${name} SOURCES ${name}.cpp DIRECTORY "${PROJECT_BINARY_DIR}/lib/benchmarks")
endforeach()

add_custom_target(benchmarks)
add_dependencies(benchmarks plain_decode scale_mosaics scale_slow_storage scale_empty_stage scale_pass_stage
                 narrow_storage slow_proxy zipf_corpus)
