# flowrun_add_stage(NAME SOURCES file... [LIBRARIES library...] [DIRECTORY folder])
#
# Builds NAME.so, in DIRECTORY or the current binary folder, as the target NAME_stage. It exports its entry point and
# nothing else, so that no C++ symbol of one plugin can stand in for another's.
function(flowrun_add_stage name)
  cmake_parse_arguments(PARSE_ARGV 1 STAGE "" "DIRECTORY" "SOURCES;LIBRARIES")
  set(target ${name}_stage)
  add_library(${target} MODULE ${STAGE_SOURCES})
  target_link_libraries(${target} PRIVATE flowrun::sdk ${STAGE_LIBRARIES})
  target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stage.map"
                      "LINKER:--no-undefined" "LINKER:--as-needed" -pthread)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" C_VISIBILITY_PRESET hidden
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(STAGE_DIRECTORY)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${STAGE_DIRECTORY}")
  endif()
endfunction()
