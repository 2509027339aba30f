find_package(GTest CONFIG REQUIRED)
find_package(dlpack REQUIRED)
include(GoogleTest)

# Tests take far longer to optimise than to run.
add_compile_options(-O0)
add_library(test_precompiled OBJECT "${PROJECT_BINARY_DIR}/precompiled.cpp")
target_link_libraries(test_precompiled PRIVATE flowrun::sdk GTest::gmock)
target_precompile_headers(test_precompiled PRIVATE ${common_headers} <fstream> <gmock/gmock.h>)

set(fixture_folder "${CMAKE_CURRENT_BINARY_DIR}/plugins")
add_custom_target(fixtures)
compile_together(fixture_objects
  STAGES fixtures/batch_probe.cpp fixtures/culprit.cpp fixtures/negative.cpp fixtures/numbers.cpp fixtures/oddities.cpp
         fixtures/probe.cpp fixtures/replay.cpp fixtures/sluggard.cpp fixtures/step_counter.cpp fixtures/table_watch.cpp
         fixtures/strata.cpp fixtures/tallied_sums.cpp fixtures/tally.cpp fixtures/two_lanes.cpp)
foreach(name ${fixture_objects_stages})
  flowrun_add_stage(${name} LIBRARIES fixture_objects DIRECTORY "${fixture_folder}")
  add_dependencies(fixtures ${name}_stage)
endforeach()
flowrun_add_stage(too_new SOURCES fixtures/too_new.c DIRECTORY "${fixture_folder}")
flowrun_add_stage(earlier_task SOURCES fixtures/earlier_task.cpp DIRECTORY "${fixture_folder}")
add_dependencies(fixtures earlier_task_stage too_new_stage)

add_library(test_support STATIC support/files.cpp support/process.cpp)
target_link_libraries(test_support PUBLIC flowrun_formats GTest::gmock)
# Only this file spells the paths, so that ccache finds the other objects the same in every checkout.
set_property(SOURCE support/files.cpp PROPERTY COMPILE_DEFINITIONS
  PROJECT_FOLDER="${PROJECT_SOURCE_DIR}" COMPILER="${CMAKE_CXX_COMPILER}"
  MPIRUN="${MPIEXEC_EXECUTABLE}")

add_library(harness_host OBJECT support/harness_host.cpp)
target_link_libraries(harness_host PUBLIC flowrun::harness)
add_library(runtime_host OBJECT support/runtime_host.cpp)
target_link_libraries(runtime_host PUBLIC flowrun_runtime)

# Tests see no GPU, unless ON_GPU gives a prefix for their names.
function(add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 TESTS "" "ON_GPU" "SOURCES;LIBRARIES")
  add_executable(${name} ${TESTS_SOURCES})
  target_link_libraries(${name} PRIVATE ${TESTS_LIBRARIES} test_support GTest::gmock_main)
  if(TESTS_LIBRARIES MATCHES "flowrun_runtime|fuzz_targets|gpu_test_objects")
    target_link_libraries(${name} PRIVATE runtime_host)
  else()
    target_link_libraries(${name} PRIVATE harness_host)
  endif()
  if(NOT torch IN_LIST TESTS_LIBRARIES)
    target_precompile_headers(${name} REUSE_FROM test_precompiled)
  endif()
  add_dependencies(${name} product fixtures)
  set(options PROPERTIES LABELS ${name} ENVIRONMENT CUDA_VISIBLE_DEVICES=none)
  if(TESTS_ON_GPU)
    set(options TEST_PREFIX ${TESTS_ON_GPU})
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 ${options})
endfunction()

add_tests(runtime_tests
  SOURCES formats/formats_test.cpp plugins/pixel_test.cpp runtime/division_test.cpp runtime/engine_test.cpp
          runtime/graph_test.cpp runtime/image_test.cpp runtime/limits_test.cpp runtime/override_test.cpp
          runtime/forecast_test.cpp runtime/plan_test.cpp runtime/planes_test.cpp runtime/sampler_test.cpp
          runtime/verdict_test.cpp
  LIBRARIES flowrun_runtime hwy::hwy)

add_library(visible_tbb OBJECT support/visible_tbb.cpp)
target_link_libraries(visible_tbb PRIVATE flowrun_runtime)
if(CMAKE_CXX_FLAGS_SANITIZE MATCHES "sanitize=thread")
  file(READ support/visible_tbb.cpp source)
  string(REGEX MATCHALL "WRAPS[(]\"[^\"]+" wrapped "${source}")
  list(TRANSFORM wrapped REPLACE ".*\"" "LINKER:--wrap=_ZN3tbb6detail2r1")
  target_link_options(runtime_tests PRIVATE ${wrapped})
  target_link_libraries(runtime_tests PRIVATE visible_tbb)
endif()

# These see what a plugin author sees: the SDK and the harness.
add_tests(plugin_tests
  SOURCES sdk/sdk_test.cpp plugins/augment_test.cpp plugins/coco_test.cpp plugins/decoder_test.cpp
          plugins/detection_test.cpp plugins/reduce_test.cpp plugins/reference_test.cpp plugins/scores_test.cpp
  LIBRARIES flowrun::harness flowrun_metrics flowrun_priors dlpack::dlpack opencv_imgcodecs opencv_imgproc JPEG::JPEG)

# Of the libraries that stages are made of.
add_tests(library_tests
  SOURCES plugins/arena_test.cpp plugins/baseline_jpeg_test.cpp plugins/bleu_test.cpp plugins/search_test.cpp
          plugins/rates_test.cpp plugins/survey_test.cpp plugins/symptoms_test.cpp
  LIBRARIES flowrun::harness flowrun_arena flowrun_baseline_jpeg flowrun_read flowrun_search flowrun_text
            flowrun_recipe flowrun_symptoms opencv_imgcodecs opencv_imgproc)

add_tests(input_tests
  SOURCES formats/pth_test.cpp plugins/folder_reader_test.cpp plugins/hub_test.cpp plugins/mat_reader_test.cpp
          plugins/csv_reader_test.cpp plugins/multilabel_test.cpp plugins/text_reader_test.cpp
  LIBRARIES flowrun::harness flowrun_hub flowrun_pack_formats flowrun_pth flowrun_text plain::matio)

if(FLOWRUN_WITH_LIBTORCH)
  add_tests(torch_tests
    SOURCES gpu/test_device/gpu_kernels.cpp plugins/batch_norm_test.cpp plugins/train_test.cpp
            plugins/translator_test.cpp
    # A wheel's headers must come before those of the environment's own LibTorch.
    LIBRARIES torch flowrun_models flowrun_training)

  flowrun_add_stage(branches SOURCES fixtures/branches.cpp LIBRARIES torch DIRECTORY "${fixture_folder}")
  add_tests(training_tests
    SOURCES cli/exchange_test.cpp cli/groups_test.cpp cli/models_test.cpp cli/parity_test.cpp cli/training_test.cpp
            cli/monitor_test.cpp cli/translation_test.cpp cli/use_test.cpp
            cli/batch_formats_test.cpp cli/model_fit_test.cpp cli/torchscript_test.cpp cli/weights_test.cpp
            cli/ema_test.cpp cli/tables_test.cpp cli/unet_test.cpp
    LIBRARIES flowrun_pack_formats opencv_imgcodecs opencv_imgproc)
  add_dependencies(training_tests branches_stage tiny_net_stage)
endif()

add_tests(cli_tests
  SOURCES cli/commands_test.cpp cli/plugins_test.cpp cli/checkpoint_test.cpp cli/cluster_test.cpp
          cli/defaults_test.cpp cli/diagnosis_test.cpp cli/findings_test.cpp cli/mixing_test.cpp cli/report_test.cpp
          cli/early_stop_test.cpp cli/run_folder_test.cpp cli/scores_test.cpp
          cli/mpirun_stop_test.cpp cli/tcp_test.cpp)

add_tests(folder_tests
  SOURCES cli/check_test.cpp cli/init_test.cpp cli/limits_test.cpp cli/splits_test.cpp plugins/coco_reader_test.cpp
          plugins/image_header_test.cpp plugins/voc_reader_test.cpp plugins/yolo_reader_test.cpp
  LIBRARIES flowrun::harness flowrun_image_headers flowrun_pack_formats opencv_imgcodecs opencv_imgproc ZLIB::ZLIB)

add_tests(pack_tests
  SOURCES cli/pack_test.cpp formats/pack_formats_test.cpp plugins/recordio_test.cpp plugins/webdataset_test.cpp
  LIBRARIES flowrun::harness flowrun_pack_formats)

add_tests(image_tests
  SOURCES cli/per_box_fields_test.cpp plugins/box_frame_test.cpp plugins/image_levels_test.cpp
          plugins/mask_reader_test.cpp
          cli/rasters_test.cpp plugins/raster_augment_test.cpp plugins/raster_decoder_test.cpp
          plugins/instance_markers_test.cpp plugins/instances_test.cpp plugins/labelme_reader_test.cpp
  LIBRARIES flowrun::harness flowrun_image_headers flowrun_pack_formats opencv_imgcodecs opencv_imgproc ZLIB::ZLIB)

add_tests(recipe_tests
  SOURCES cli/batch_stages_test.cpp cli/partners_test.cpp cli/recipes_test.cpp cli/schedules_test.cpp
          plugins/markers_test.cpp plugins/recipes_test.cpp
  LIBRARIES flowrun::harness opencv_imgcodecs opencv_imgproc)

add_tests(output_tests
  SOURCES cli/full_disk_test.cpp cli/mistakes_test.cpp cli/names_test.cpp cli/tasks_test.cpp plugins/charts_test.cpp
          plugins/instance_task_test.cpp plugins/overlays_test.cpp plugins/segmentation_test.cpp
  LIBRARIES flowrun::harness opencv_imgcodecs opencv_imgproc ZLIB::ZLIB)

add_tests(contract_tests SOURCES runtime/progress_test.cpp sdk/contract_test.cpp LIBRARIES flowrun_runtime)
add_test(NAME Contracts.TheirPageIsUpToDate WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
         COMMAND "${CMAKE_COMMAND}" -P tests/sdk/contracts_page_test.cmake)

add_test(NAME CheckGpu.SurvivesHangsAndJudgesFigures
         COMMAND python -BEs "${CMAKE_CURRENT_SOURCE_DIR}/tools/check_gpu_test.py")
add_test(NAME BenchScript.PrintsHelpWithoutBuilding
         COMMAND python -BEs "${CMAKE_CURRENT_SOURCE_DIR}/tools/bench_help_test.py")

add_tests(author_tests SOURCES cli/completion_test.cpp cli/new_stage_test.cpp cli/verify_test.cpp)

# The SDK's examples, whose find_package finds this build's own targets.
file(WRITE "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/flowrun-config.cmake" "")
file(COPY "${PROJECT_BINARY_DIR}/lib/cmake/flowrun/flowrun-config-version.cmake"
     DESTINATION "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}")
set(examples color_cast counting pixel_noise plain_offset tree_files)
if(FLOWRUN_WITH_LIBTORCH)
  add_library(flowrun::torch INTERFACE IMPORTED)
  target_link_libraries(flowrun::torch INTERFACE torch)
  list(APPEND examples tiny_net)
endif()
foreach(example ${examples})
  add_subdirectory(../sdk/examples/${example} examples/${example})
endforeach()
add_dependencies(output_tests counting_stage)

add_subdirectory(compat)
add_subdirectory(cli/faults)
add_subdirectory(cli/stress)
add_subdirectory(fuzz)
add_subdirectory(hosts)
if(FLOWRUN_WITH_CUDA AND FLOWRUN_WITH_LIBTORCH)
  add_subdirectory(gpu)
endif()
