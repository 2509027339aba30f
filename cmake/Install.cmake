# What `cmake --install` and the wheel both hold. Its parts find each other by relative paths.
get_property(stages GLOBAL PROPERTY FLOWRUN_BUILTIN_STAGES)

function(install_binaries folder)
  cmake_parse_arguments(PARSE_ARGV 1 BINARIES "" "" "TARGETS;OPTIONS")
  install(TARGETS ${BINARIES_TARGETS} DESTINATION ${folder} ${BINARIES_OPTIONS})
  # CMake would otherwise end their search paths with an empty entry, which stands for the working folder.
  set_target_properties(${BINARIES_TARGETS} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

install_binaries(bin TARGETS flowrun)
install_binaries(lib TARGETS flowrun_harness flowrun_python)
install_binaries(lib/flowrun/plugins TARGETS ${stages})
install(DIRECTORY python/flowrun DESTINATION python PATTERN __pycache__ EXCLUDE)
install(DIRECTORY sdk/include "${PROJECT_BINARY_DIR}/share" DESTINATION . PATTERN examples EXCLUDE)
install(DIRECTORY sdk/examples DESTINATION share/flowrun)
install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/cmake" DESTINATION lib)
install(FILES README.md LICENSE DESTINATION share/doc/flowrun)
install(DIRECTORY docs DESTINATION share/doc/flowrun)

# What the wheel of the GPU checks adds.
if(TARGET gpu_tests)
  set(checks COMPONENT checks EXCLUDE_FROM_ALL)
  install_binaries(bin TARGETS gpu_tests OPTIONS ${checks})
  install_binaries(tests/plugins TARGETS branches_stage numbers_stage OPTIONS ${checks})
  install(DIRECTORY tools/benchmarks DESTINATION share/flowrun ${checks} FILES_MATCHING PATTERN "*.py"
          PATTERN __pycache__ EXCLUDE)
endif()
