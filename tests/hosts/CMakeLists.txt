add_tests(host_tests SOURCES batch_shape_test.cpp host_gpus_test.cpp unusable_test.cpp LIBRARIES flowrun_runtime)

function(add_script_test name script)
  add_test(NAME ${name} COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${ARGN})
endfunction()

add_script_test(Hosts.TheScriptsChooseTheBuildThatServesTheMostGpus setup_test.py)

if(NOT FLOWRUN_WITH_CUDA)
  return()
endif()

# What docs/gpu.md claims for each set-up.
if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
  set(claims 60 70 75 80 90 100 120 --old-driver)
else()
  set(claims 75 80 90 100 120)
endif()
add_script_test(Hosts.TheImageKernelHasCodeForEachGeneration machine_code.py $<TARGET_FILE:cuda_stage> ${claims})

if(NOT FLOWRUN_WITH_LIBTORCH OR NOT FLOWRUN_TORCH_PACKAGE)
  return()
endif()

add_script_test(Hosts.LibTorchHasCodeForEachGeneration machine_code.py "${torch_libraries}/libtorch_cuda.so" ${claims})
if(CUDAToolkit_VERSION_MAJOR EQUAL 12 AND NOT torch_wheel_version)
  # Turing runs Volta's code.
  add_script_test(Hosts.NcclHasCodeForEachGeneration machine_code.py "${NCCL_LIBRARY}" 60 70 80 90 100 120 --old-driver)
  add_script_test(Hosts.CudnnHasCodeForPascalAndVolta machine_code.py "${torch_libraries}/libcudnn_ops.so.9" 60 70)
endif()
add_script_test(Hosts.ACudaBuildTrainsOnTheCpuWithItsOwnLibraries libraries_test.py
                $<TARGET_FILE:flowrun> "${FLOWRUN_TORCH_PACKAGE}" "${NCCL_LIBRARY}")
