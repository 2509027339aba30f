add_library(gpu_test_objects OBJECT fp16_test.cpp images_test.cpp nccl_test.cpp training_test.cpp)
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
add_library(test_device OBJECT test_device/autocast.cpp test_device/backend.cpp test_device/gpu_kernels.cpp
            test_device/operations.cpp)
target_include_directories(test_device PRIVATE "${PROJECT_SOURCE_DIR}")
# Without LibTorch's CUDA libraries, which would take the simulation for CUDA if this stage loaded them.
find_library(TORCH_CPU_LIBRARY torch_cpu PATHS "${torch_libraries}" "${TORCH_INSTALL_PREFIX}/lib" NO_DEFAULT_PATH REQUIRED)
find_library(TORCH_C10_LIBRARY c10 PATHS "${torch_libraries}" "${TORCH_INSTALL_PREFIX}/lib" NO_DEFAULT_PATH REQUIRED)
target_include_directories(test_device SYSTEM PRIVATE $<TARGET_PROPERTY:torch,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_options(test_device INTERFACE $<TARGET_PROPERTY:torch,INTERFACE_LINK_OPTIONS>)
target_link_libraries(test_device INTERFACE "${TORCH_CPU_LIBRARY}" "${TORCH_C10_LIBRARY}")
flowrun_add_stage(simulated_gpu SOURCES simulation/simulated_gpu.cpp
                  LIBRARIES flowrun_cuda_objects cuda_simulation test_device DIRECTORY "${simulation_folder}")
target_link_options(simulated_gpu_stage PRIVATE LINKER:-z,nodelete)  # LibTorch keeps what it has registered
flowrun_add_stage(simulated_nccl LIBRARIES flowrun_nccl_objects cuda_simulation DIRECTORY "${simulation_folder}")
set_target_properties(simulated_nccl_stage PROPERTIES OUTPUT_NAME nccl)
# Under the name that `--devices auto` loads, and so in a folder that only the tests of that search.
flowrun_add_stage(simulated_cuda SOURCES ../../plugins/cuda/cuda.cpp LIBRARIES flowrun_cuda_objects cuda_simulation
                  DIRECTORY "${PROJECT_BINARY_DIR}/tests/simulation_for_auto")
set_target_properties(simulated_cuda_stage PROPERTIES OUTPUT_NAME cuda)

add_tests(simulated_gpu_tests SOURCES choice_test.cpp faults_test.cpp models_test.cpp nccl_faults_test.cpp
          simulated.cpp transfers_test.cpp
          LIBRARIES gpu_test_objects cuda_simulation ON_GPU SimulatedGpu.)
add_dependencies(simulated_gpu_tests branches_stage simulated_cuda_stage simulated_gpu_stage simulated_nccl_stage)
