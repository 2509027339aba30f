# flowrun_add_stage(NAME SOURCES file... [LIBRARIES library...] [TESTS file...] [DIRECTORY folder])
#
# Builds NAME.so, in DIRECTORY or the current binary folder, as the target NAME_stage. It exports its entry point and
# nothing else, so that no C++ symbol of one plugin can stand in for another's.
#
# With TESTS, ctest runs `flowrun stages NAME --verify` and, if there are files, the program NAME_test, which has
# <flowrun/testing.hpp> and finds the stage by its name.
function(flowrun_add_stage name)
  cmake_parse_arguments(PARSE_ARGV 1 STAGE "" "DIRECTORY" "SOURCES;LIBRARIES;TESTS")
  if(STAGE_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "flowrun_add_stage does not know ${STAGE_UNPARSED_ARGUMENTS}; files go after SOURCES")
  endif()
  set(target ${name}_stage)
  add_library(${target} MODULE ${STAGE_SOURCES})
  target_link_libraries(${target} PRIVATE flowrun::sdk ${STAGE_LIBRARIES})
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stage.map"
                      "LINKER:--no-undefined" "LINKER:--as-needed" -pthread)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" C_VISIBILITY_PRESET hidden
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(STAGE_DIRECTORY)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${STAGE_DIRECTORY}")
  endif()

  if(STAGE_TESTS OR "TESTS" IN_LIST STAGE_KEYWORDS_MISSING_VALUES)
    add_test(NAME ${name}.verify COMMAND "$<TARGET_FILE:flowrun::program>" stages "$<TARGET_FILE:${target}>" --verify)
  endif()
  if(STAGE_TESTS)
    add_executable(${name}_test ${STAGE_TESTS})
    target_link_libraries(${name}_test PRIVATE flowrun::harness)
    add_dependencies(${name}_test ${target})
    add_test(NAME ${name}.test COMMAND ${name}_test)
    set_tests_properties(${name}.test PROPERTIES ENVIRONMENT "FLOWRUN_PLUGIN_PATH=$<TARGET_FILE_DIR:${target}>")
  endif()
endfunction()
