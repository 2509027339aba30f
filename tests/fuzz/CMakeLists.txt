add_library(fuzz_targets STATIC seeds.cpp targets.cpp)
target_link_libraries(fuzz_targets PUBLIC flowrun_arrays flowrun_baseline_jpeg flowrun_coco flowrun_labelme flowrun_pth
                                          flowrun_runtime flowrun_sheet flowrun_yolo opencv_imgcodecs test_support)
target_link_libraries(fuzz_targets PUBLIC flowrun_mask_classes flowrun_mask_pixels flowrun_rasters)
add_tests(fuzz_tests SOURCES replay_test.cpp LIBRARIES fuzz_targets)

# Only Clang can link it; the other builds compile it.
add_library(fuzzer_entry OBJECT fuzzer.cpp)
target_link_libraries(fuzzer_entry PUBLIC fuzz_targets)
if(CMAKE_BUILD_TYPE STREQUAL Fuzz)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry runtime_host)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
