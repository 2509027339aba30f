# A wheel is built with the compiler and the libraries of the conda environment whose Python builds it, whether or not
# that is activated. Elsewhere this does nothing.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES Python_EXECUTABLE)
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(sys.base_prefix)"
                OUTPUT_VARIABLE environment OUTPUT_STRIP_TRAILING_WHITESPACE)
if(EXISTS "${environment}/bin/x86_64-conda-linux-gnu-g++")
  set(CMAKE_C_COMPILER "${environment}/bin/x86_64-conda-linux-gnu-gcc")
  set(CMAKE_CXX_COMPILER "${environment}/bin/x86_64-conda-linux-gnu-g++")
  set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-rpath-link,${environment}/lib")
  list(APPEND CMAKE_PREFIX_PATH "${environment}")
endif()
