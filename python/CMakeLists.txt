find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are compiled here too.
set(CMAKE_UNITY_BUILD OFF)
get_directory_property(warnings COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(flowrun_python STABLE_ABI NB_SUPPRESS_WARNINGS bindings.cpp)
target_link_libraries(flowrun_python PRIVATE flowrun_runtime)
target_compile_options(flowrun_python PRIVATE ${warnings})
target_link_options(flowrun_python PRIVATE "LINKER:--exclude-libs,ALL")
target_compile_definitions(flowrun_python PRIVATE FLOWRUN_VERSION="${PROJECT_VERSION}")

# With PYTHONPATH naming this binary folder, the module works where it is built.
set(package "${CMAKE_CURRENT_BINARY_DIR}/flowrun")
# Python 3.15 would add the platform to the suffix, which older ones do not look for.
set_target_properties(flowrun_python PROPERTIES OUTPUT_NAME _feed SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY "${package}")
file(GLOB sources flowrun/*.py flowrun/*.pyi flowrun/py.typed)
file(MAKE_DIRECTORY "${package}")
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()
