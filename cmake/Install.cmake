# What `cmake --install`, the wheel and the archive all hold. Its parts find each other by relative paths.
get_property(stages GLOBAL PROPERTY FLOWRUN_BUILTIN_STAGES)

# A wheel lies in lib/pythonX.Y/site-packages/flowrun of the environment whose libraries it uses.
function(install_binaries folder)
  install(TARGETS ${ARGN} RUNTIME_DEPENDENCY_SET libraries DESTINATION ${folder})
  # CMake would otherwise end their search paths with an empty entry, which stands for the working folder.
  set_target_properties(${ARGN} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  if(SKBUILD)
    file(RELATIVE_PATH way /lib/python/site-packages/flowrun/${folder} /lib)
    set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH "$ORIGIN/${way}")
  endif()
endfunction()

install_binaries(bin flowrun)
install_binaries(lib flowrun_harness)
install_binaries(lib/flowrun/plugins ${stages})
if(SKBUILD)
  install_binaries(. flowrun_python)
endif()
install(DIRECTORY sdk/include "${PROJECT_BINARY_DIR}/share" DESTINATION . PATTERN examples EXCLUDE)
install(DIRECTORY sdk/examples DESTINATION share/flowrun)
install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/cmake" DESTINATION lib)
install(FILES README.md LICENSE DESTINATION share/doc/flowrun)
install(DIRECTORY docs DESTINATION share/doc/flowrun)
