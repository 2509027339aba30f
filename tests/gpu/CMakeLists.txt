add_library(gpu_test_objects OBJECT images_test.cpp nccl_test.cpp training_test.cpp)
target_link_libraries(gpu_test_objects
                      PUBLIC test_support flowrun_runtime flowrun_cuda_headers opencv_imgcodecs opencv_imgproc)

add_tests(gpu_tests SOURCES real.cpp LIBRARIES gpu_test_objects CUDA::cudart_static ON_GPU Gpu.)
add_dependencies(gpu_tests branches_stage)

# The stages `cuda` and `nccl` once more, with a simulation in place of NVIDIA's libraries.
set(simulation_folder "${PROJECT_BINARY_DIR}/tests/simulation")
add_library(cuda_simulation SHARED simulation/nccl.cpp simulation/nvjpeg.cpp simulation/runtime.cpp
            ../../plugins/decode/jpeg_source.cpp ../../plugins/reduce/addition.cpp)
target_link_libraries(cuda_simulation PRIVATE flowrun_baseline_jpeg flowrun_cuda_headers JPEG::JPEG)
set_target_properties(cuda_simulation PROPERTIES UNITY_BUILD OFF CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
flowrun_add_stage(simulated_gpu SOURCES simulation/simulated_gpu.cpp LIBRARIES flowrun_cuda_objects cuda_simulation
                  DIRECTORY "${simulation_folder}")
flowrun_add_stage(simulated_nccl LIBRARIES flowrun_nccl_objects cuda_simulation DIRECTORY "${simulation_folder}")
set_target_properties(simulated_nccl_stage PROPERTIES OUTPUT_NAME nccl)

add_tests(simulated_gpu_tests SOURCES faults_test.cpp nccl_faults_test.cpp simulated.cpp transfers_test.cpp
          LIBRARIES gpu_test_objects cuda_simulation ON_GPU SimulatedGpu.)
add_dependencies(simulated_gpu_tests branches_stage simulated_gpu_stage simulated_nccl_stage)
