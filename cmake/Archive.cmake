# What the archive adds to Install.cmake: the GPU tests and benchmarks, and every library that its programs need except
# the system's C library and what comes with PyTorch's wheel. nvJPEG does not come with it, so it is here.
install(PROGRAMS tools/archive/flowrun DESTINATION .)
install(FILES tools/archive/find_torch.sh DESTINATION share/flowrun)
file(CONFIGURE OUTPUT share/flowrun/torch-version CONTENT "${torch_wheel_version}\n")

if(TARGET gpu_tests)
  install_binaries(bin gpu_tests)
  install_binaries(tests/plugins branches_stage numbers_stage)
  install(PROGRAMS tools/archive/check-gpu DESTINATION .)
  install(DIRECTORY tools/benchmarks DESTINATION share/flowrun FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)
endif()

install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib
        PRE_EXCLUDE_REGEXES "^lib(torch|c10|gomp|nccl|cuda[.])" POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/")

# A compiler may add a search path of its own to whatever it links, so the paths are replaced whole. Other libraries come
# with their debugging symbols, which are most of their size.
install(CODE "set(strip [[${CMAKE_STRIP}]])")
install(CODE [[
  set(top "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
  file(GLOB programs "${top}/bin/*" "${top}/lib/libflowrun_*" "${top}/lib/flowrun/plugins/*" "${top}/tests/plugins/*")
  foreach(program ${programs})
    cmake_path(GET program PARENT_PATH folder)
    file(RELATIVE_PATH way "${folder}" "${top}/lib")
    file(RPATH_SET FILE "${program}" NEW_RPATH "$ORIGIN/${way}")
  endforeach()
  file(GLOB libraries "${top}/lib/*.so*")
  foreach(library ${programs} ${libraries})
    if(NOT IS_SYMLINK "${library}" AND NOT library MATCHES "libnvjpeg|libmkl")  # whose licences allow no change
      execute_process(COMMAND "${strip}" --strip-unneeded "${library}" COMMAND_ERROR_IS_FATAL ANY)
    endif()
  endforeach()
]])

# The licences of the conda packages that those libraries come from.
cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH cuda_programs)
install(CODE "set(prefixes [[${CMAKE_PREFIX_PATH};${cuda_programs}/..]])")
install(CODE [[
  list(TRANSFORM prefixes APPEND /conda-meta/*.json)
  file(GLOB records ${prefixes})
  list(TRANSFORM libraries REPLACE ".*/([^/]+)" "lib/\\1\"")
  list(TRANSFORM libraries REPLACE "[+]" "[+]")
  list(JOIN libraries "|" any_library)
  foreach(record ${records})
    file(STRINGS "${record}" used REGEX "${any_library}" LIMIT_COUNT 1)
    file(STRINGS "${record}" package REGEX "\"extracted_package_dir\"")
    string(REGEX REPLACE ".*: *\"(.*)\".*" "\\1" package "${package}")
    if(used AND EXISTS "${package}/info/licenses")
      cmake_path(GET package FILENAME name)
      file(COPY "${package}/info/licenses/" DESTINATION "${top}/licenses/${name}")
    endif()
  endforeach()
]])

set(CPACK_GENERATOR TXZ)
set(CPACK_THREADS 0)
set(CPACK_PACKAGE_FILE_NAME "flowrun-${PROJECT_VERSION}-linux-x86_64")
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
