find_package(AWSSDK REQUIRED COMPONENTS s3)
# It leaves that behind. Other targets would then get -pthread, and no longer fit the precompiled headers.
unset(THREADS_HAVE_PTHREAD_ARG CACHE)
find_package(Boost CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(pugixml REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(yaml-cpp REQUIRED)

# For libraries that come without CMake files.
function(find_plain_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(plain::${name} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(plain::${name} PROPERTIES IMPORTED_LOCATION "${${name}_LIBRARY}"
                        INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIR}")
endfunction()
find_plain_library(arrow arrow/buffer.h)
find_plain_library(deflate libdeflate.h)
find_plain_library(matio matio.h)
find_plain_library(parquet parquet/metadata.h)
find_plain_library(sentencepiece sentencepiece_processor.h)
find_plain_library(sentencepiece_train sentencepiece_trainer.h)
find_plain_library(zstd zstd.h)

# A built-in stage is built as anyone's is, and lands where the program looks.
function(builtin_stage name)
  flowrun_add_stage(${name} DIRECTORY "${FLOWRUN_PLUGIN_FOLDER}" ${ARGN})
  target_link_libraries(${name}_stage PRIVATE flowrun_formats)
  if(SOURCES IN_LIST ARGN AND NOT ARGN MATCHES "[.]cu|MPI::|aws-")  # which bring flags of their own
    use_precompiled_headers(${name}_stage)
  endif()
  add_dependencies(product ${name}_stage)
  set_property(GLOBAL APPEND PROPERTY FLOWRUN_BUILTIN_STAGES ${name}_stage)
endfunction()

# Takes the arguments of compile_together.
function(builtin_stages group)
  compile_together(${group} ${ARGN})
  target_link_libraries(${group} PUBLIC flowrun_formats)
  if(torch IN_LIST ARGN)
    target_compile_options(${group} PRIVATE $<$<CONFIG:Release>:-O3>)
  else()
    use_precompiled_headers(${group})
  endif()
  foreach(name ${${group}_stages})
    builtin_stage(${name} LIBRARIES ${group})
  endforeach()
endfunction()

# Code that stages share, or that tests reach without loading a stage.
function(stage_library name)
  cmake_parse_arguments(PARSE_ARGV 1 LIBRARY "" "" "SOURCES;LIBRARIES")
  add_library(${name} STATIC ${LIBRARY_SOURCES})
  target_link_libraries(${name} PUBLIC flowrun_formats ${LIBRARY_LIBRARIES})
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-ffunction-sections>)  # as for flowrun_formats
  use_precompiled_headers(${name})
endfunction()

# Loops over pixels or tensors, which are worth -O3.
function(kernel_library name)
  stage_library(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF DISABLE_PRECOMPILE_HEADERS ON)
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O3>)
endfunction()

stage_library(flowrun_image_headers
              SOURCES decode/avif_header.cpp decode/box_frame.cpp decode/image_header.cpp decode/jpeg_header.cpp
                      decode/raster_kind.cpp decode/sample_format.cpp)
kernel_library(flowrun_outline SOURCES read/outline.cpp)
target_compile_options(flowrun_outline PRIVATE -ffp-contract=off)  # or an edge could round otherwise on some processors
stage_library(flowrun_instances
              SOURCES read/instance_fields.cpp read/instance_proposal.cpp read/keypoint_keys.cpp
              LIBRARIES flowrun_image_headers flowrun_outline)
stage_library(flowrun_read
              SOURCES read/box_collector.cpp read/box_reader.cpp read/class_table.cpp read/folder.cpp
                      read/frame_choice.cpp read/frame_evidence.cpp read/membership.cpp read/objects.cpp
                      read/split.cpp read/split_names.cpp read/survey.cpp
              LIBRARIES flowrun_image_headers flowrun_instances)
stage_library(flowrun_raster_proposal SOURCES read/raster_proposal.cpp
              LIBRARIES flowrun_image_headers flowrun_pack_formats)
target_link_libraries(flowrun_read PUBLIC flowrun_raster_proposal)
stage_library(flowrun_coco SOURCES read/coco/annotations.cpp read/coco/segmentation.cpp LIBRARIES flowrun_read)
stage_library(flowrun_yolo SOURCES read/yolo/description.cpp read/yolo/labels.cpp
              LIBRARIES flowrun_read yaml-cpp::yaml-cpp)
builtin_stage(voc_reader SOURCES read/voc/annotation.cpp read/voc/layout.cpp read/voc_reader.cpp
              LIBRARIES flowrun_read pugixml::pugixml)
builtin_stage(coco_reader SOURCES read/coco/keypoint_table.cpp read/coco/layout.cpp read/coco_reader.cpp
              LIBRARIES flowrun_coco)
builtin_stage(yolo_reader
  SOURCES read/yolo/details.cpp read/yolo/forms.cpp read/yolo/layout.cpp read/yolo/numbering.cpp read/yolo/pairing.cpp
          read/yolo_reader.cpp
  LIBRARIES flowrun_yolo)
stage_library(flowrun_labelme SOURCES read/labelme/file.cpp read/labelme/shapes.cpp
              LIBRARIES flowrun_read opencv_imgcodecs OpenSSL::Crypto)
builtin_stage(labelme_reader SOURCES read/labelme/layout.cpp read/labelme_reader.cpp LIBRARIES flowrun_labelme)
stage_library(flowrun_shards SOURCES read/pack/annotations.cpp read/pack/brace_pattern.cpp read/pack/numbering.cpp
              LIBRARIES flowrun_read)
# With AddressSanitizer, GCC sees such uses in <regex>.
target_compile_options(flowrun_shards PRIVATE $<$<CONFIG:Sanitize>:-Wno-maybe-uninitialized>)
builtin_stage(pack_reader
  SOURCES read/pack_reader.cpp read/pack/blocks.cpp read/pack/indexed_pack.cpp read/pack/layout.cpp
          read/pack/record_list.cpp read/pack/record_pack.cpp read/pack/shards.cpp read/pack/unpacking.cpp
          read/pack/web_bindings.cpp read/pack/web_pack.cpp read/pack/web_samples.cpp read/pack/web_values.cpp
  LIBRARIES flowrun_pack_formats flowrun_shards flowrun_text_stream plain::zstd)
builtin_stage(folder_reader SOURCES read/folder_reader.cpp read/mask/folder_names.cpp LIBRARIES flowrun_read)
kernel_library(flowrun_mask_pixels SOURCES read/mask/mask_image.cpp read/mask/plain_png.cpp read/mask/runs.cpp
               LIBRARIES flowrun_image_headers opencv_imgcodecs plain::deflate)
stage_library(flowrun_mask_classes SOURCES read/mask/class_file.cpp LIBRARIES flowrun_read)
builtin_stage(mask_reader
  SOURCES read/mask/conventions.cpp read/mask/folder_names.cpp read/mask/inventory.cpp read/mask/layout.cpp
          read/mask/legend.cpp read/mask/pairing.cpp read/mask/proposal.cpp read/mask/selection.cpp
          read/mask_reader.cpp
  LIBRARIES flowrun_mask_classes flowrun_mask_pixels)
builtin_stage(image_files SOURCES read/image_files.cpp LIBRARIES flowrun_read)

stage_library(flowrun_table SOURCES read/array/table.cpp LIBRARIES Boost::headers)
stage_library(flowrun_sheet
  SOURCES read/csv/cells.cpp read/csv/column_values.cpp read/csv/columns.cpp read/csv/image_index.cpp
          read/csv/row_labels.cpp read/csv/sheet.cpp
  LIBRARIES flowrun_read flowrun_table)
builtin_stage(csv_reader SOURCES read/csv/findings.cpp read/csv/layout.cpp read/csv/proposal.cpp read/csv_reader.cpp
              LIBRARIES flowrun_sheet)

stage_library(flowrun_arrays
              SOURCES read/array/array.cpp read/array/input.cpp read/array/matio_file.cpp read/array/matlab.cpp
              LIBRARIES flowrun_read flowrun_pack_formats flowrun_table plain::deflate plain::matio ZLIB::ZLIB)
builtin_stage(mat_reader
  SOURCES read/array/sample_names.cpp read/array/table_targets.cpp read/array/targets.cpp
          read/mat_reader.cpp
  LIBRARIES flowrun_arrays)
builtin_stage(array_files SOURCES read/array_files.cpp LIBRARIES flowrun_arrays)

stage_library(flowrun_text_stream SOURCES text/text_stream.cpp LIBRARIES ZLIB::ZLIB)
stage_library(flowrun_text SOURCES tasks/translation/bleu.cpp text/lines.cpp text/pieces.cpp text/vocabulary.cpp
              LIBRARIES flowrun_text_stream plain::sentencepiece plain::sentencepiece_train)
stage_library(flowrun_pairs
  SOURCES text/corpus.cpp text/derived.cpp text/learning.cpp text/pair_index.cpp text/pair_reader.cpp
          text/recognition.cpp text/vocabulary_choice.cpp
  LIBRARIES flowrun_read flowrun_text)
builtin_stage(text_reader SOURCES text/text_reader.cpp LIBRARIES flowrun_pairs)
builtin_stage(parquet_reader
  SOURCES read/parquet/box_format.cpp read/parquet/columns.cpp read/parquet/file.cpp read/parquet/images.cpp
          read/parquet/layout.cpp read/parquet/sentences.cpp read/parquet_reader.cpp
  LIBRARIES flowrun_pairs flowrun_shards plain::parquet plain::arrow)
builtin_stages(flowrun_text_stages STAGES tasks/translation/translation.cpp text/text_files.cpp LIBRARIES flowrun_text)

stage_library(flowrun_zipf SOURCES demo/zipf.cpp)
stage_library(flowrun_scenes SOURCES demo/scenes.cpp LIBRARIES opencv_imgcodecs opencv_imgproc)
builtin_stage(demo_rows SOURCES demo/demo_rows.cpp LIBRARIES flowrun_scenes plain::parquet plain::arrow)
builtin_stages(flowrun_demos
  STAGES demo/demo_circles.cpp demo/demo_devkit.cpp demo/demo_exports.cpp demo/demo_figures.cpp demo/demo_phrases.cpp
         demo/demo_poses.cpp demo/demo_shapes.cpp demo/demo_spots.cpp demo/demo_table.cpp demo/demo_zipf.cpp
         demo/demo_cells.cpp
  LIBRARIES flowrun_pack_formats flowrun_scenes flowrun_zipf plain::matio)

kernel_library(flowrun_baseline_jpeg
              SOURCES decode/baseline/huffman.cpp decode/baseline/kernels.cpp decode/baseline/layout.cpp
                      decode/baseline/scan.cpp decode/baseline/window.cpp
              LIBRARIES hwy::hwy)
builtin_stage(decoder
              SOURCES decode/box_fitting.cpp decode/decoder.cpp decode/entry_store.cpp decode/jpeg_source.cpp
                      decode/whole_image.cpp
              LIBRARIES flowrun_baseline_jpeg flowrun_image_headers JPEG::JPEG opencv_imgcodecs opencv_imgproc)

stage_library(flowrun_rasters
              SOURCES decode/raster/array_raster.cpp decode/raster/stored_raster.cpp decode/raster/tiff_raster.cpp
              LIBRARIES flowrun_arrays TIFF::TIFF)
builtin_stage(raster_decoder
              SOURCES decode/box_fitting.cpp decode/jpeg_source.cpp decode/raster/picture_raster.cpp
                      decode/raster/raster_decoder.cpp
              LIBRARIES flowrun_baseline_jpeg flowrun_rasters JPEG::JPEG opencv_imgcodecs)

# All that need no other library.
builtin_stages(flowrun_plain_stages
  STAGES augment/affine.cpp augment/autocontrast.cpp augment/center_crop.cpp augment/color_jitter.cpp augment/cutmix.cpp
         augment/equalize.cpp augment/expand.cpp augment/flip.cpp augment/frame.cpp augment/gamma.cpp
         augment/grayscale.cpp augment/iou_crop.cpp augment/letterbox.cpp augment/mixup.cpp augment/mosaic.cpp
         augment/normalize.cpp augment/pad.cpp augment/posterize.cpp augment/rand_augment.cpp augment/random_crop.cpp
         augment/random_erase.cpp augment/resize.cpp augment/rotate.cpp augment/select.cpp augment/sharpen.cpp
         augment/solarize.cpp augment/torchvision_jitter.cpp augment/trivial_augment.cpp batch/batcher.cpp
         decode/cache.cpp reduce/all_reduce.cpp tasks/evaluator.cpp tasks/regression/regression.cpp
         tasks/translation/translations.cpp train/simulated_trainer.cpp)
builtin_stage(blur SOURCES augment/blur.cpp LIBRARIES opencv_imgproc)

kernel_library(flowrun_addition SOURCES reduce/addition.cpp)
builtin_stage(shared_memory SOURCES reduce/communicator.cpp reduce/shared_memory.cpp LIBRARIES flowrun_addition)
builtin_stage(mpi SOURCES reduce/mpi.cpp reduce/mpi_route.cpp LIBRARIES MPI::MPI_C)
target_compile_definitions(mpi_stage PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
builtin_stage(tcp SOURCES reduce/tcp.cpp reduce/tcp_meeting.cpp reduce/tcp_socket.cpp reduce/torchrun_store.cpp)

stage_library(flowrun_metrics
  SOURCES tasks/charts/confusion.cpp tasks/charts/precision_recall.cpp tasks/detection/average_precision.cpp
          tasks/detection/coco_precision.cpp tasks/detection/pairing.cpp)
kernel_library(flowrun_pixel_classes SOURCES tasks/segmentation/pixel_classes.cpp LIBRARIES opencv_core)
builtin_stages(flowrun_drawing_stages
  STAGES tasks/classification/classification.cpp tasks/contact_sheet.cpp tasks/detection/detection.cpp
         tasks/exhibits.cpp tasks/instances/instances.cpp tasks/multilabel/multilabel.cpp tasks/predictions.cpp
         tasks/segmentation/segmentation.cpp
  SOURCES tasks/detection/scores.cpp tasks/instances/instance_scores.cpp tasks/instances/pasted_mask.cpp
  LIBRARIES flowrun_image_headers flowrun_metrics flowrun_pixel_classes opencv_imgcodecs opencv_imgproc OpenSSL::Crypto)

stage_library(flowrun_checkpoint SOURCES checkpoint/checkpoint.cpp checkpoint/checkpoint_store.cpp)
builtin_stage(checkpointer SOURCES checkpoint/checkpointer.cpp LIBRARIES flowrun_checkpoint)
stage_library(flowrun_symptoms SOURCES log/symptoms.cpp)
builtin_stages(flowrun_logs STAGES log/csv.cpp log/monitor.cpp log/tensorboard.cpp SOURCES log/event_file.cpp
               LIBRARIES flowrun_symptoms)

stage_library(flowrun_priors SOURCES models/ssd/detect.cpp models/ssd/prior_plan.cpp models/ssd/priors.cpp)
stage_library(flowrun_detect_onnx SOURCES models/ssd/detect_onnx.cpp LIBRARIES flowrun_onnx)
stage_library(flowrun_search
              SOURCES models/translation/negatives.cpp models/translation/search.cpp models/translation/settings.cpp)
stage_library(flowrun_arena SOURCES train/arena.cpp)
stage_library(flowrun_web SOURCES storage/http_client.cpp storage/web.cpp storage/web_files.cpp LIBRARIES CURL::libcurl)
builtin_stage(http_storage SOURCES storage/http_storage.cpp storage/hub_files.cpp LIBRARIES flowrun_web)
builtin_stage(s3_storage SOURCES storage/s3_clients.cpp storage/s3_storage.cpp
              LIBRARIES flowrun_web aws-cpp-sdk-s3 aws-cpp-sdk-core)
stage_library(flowrun_hub
              SOURCES train/weights/back_off.cpp train/weights/contents.cpp train/weights/download.cpp
                      train/weights/hub.cpp train/weights/shared_classes.cpp train/weights/source.cpp
              LIBRARIES flowrun_checkpoint flowrun_pth flowrun_web OpenSSL::Crypto)
stage_library(flowrun_recipe
              SOURCES train/depths.cpp train/precision.cpp train/rates.cpp train/same_meaning.cpp train/settings.cpp
              LIBRARIES flowrun_hub)
builtin_stage(pytorch_trainer
  SOURCES train/pytorch/interpreter.cpp train/pytorch/model_source.cpp train/pytorch/pytorch_trainer.cpp
          train/pytorch/remote_replica.cpp train/pytorch/shared_arrays.cpp
  LIBRARIES flowrun_python_link flowrun_recipe ${CMAKE_DL_LIBS})

if(FLOWRUN_WITH_CUDA)
  # Apart from their libraries, so that the tests can link them to a simulation as well.
  add_library(flowrun_cuda_objects OBJECT cuda/accelerator.cpp cuda/jpeg_decoder.cpp)
  add_library(flowrun_nccl_objects OBJECT reduce/nccl.cpp reduce/nccl_links.cpp)
  target_link_libraries(flowrun_cuda_objects PUBLIC flowrun_formats flowrun_cuda_headers ${CMAKE_DL_LIBS})
  target_link_libraries(flowrun_nccl_objects PUBLIC flowrun_formats flowrun_cuda_headers)

  builtin_stage(cuda SOURCES cuda/cuda.cpp cuda/kernel.cu
                LIBRARIES flowrun_cuda_objects CUDA::cudart_static CUDA::nvjpeg)
  set_target_properties(cuda_stage PROPERTIES UNITY_BUILD OFF)
  # CMake takes it for a folder that the loader searches anyway.
  target_link_options(cuda_stage PRIVATE "LINKER:-rpath,${CUDAToolkit_LIBRARY_DIR}")
  builtin_stage(nccl LIBRARIES flowrun_nccl_objects CUDA::cudart_static "${NCCL_LIBRARY}")
endif()

if(NOT FLOWRUN_WITH_LIBTORCH)
  return()
endif()

kernel_library(flowrun_norm_kernels SOURCES train/batch_norm_kernels.cpp LIBRARIES OpenMP::OpenMP_CXX)
target_compile_options(flowrun_norm_kernels PRIVATE -fno-trapping-math)  # or loops with a choice stay scalar

# LibTorch's headers cost 20 s a unit, so there are two. at::parallel_for runs on one thread unless its caller is
# compiled with OpenMP.
builtin_stages(flowrun_training
  STAGES train/trainer.cpp
  SOURCES train/averaging.cpp train/batch_norm.cpp train/batch_norm_cpu.cpp train/batch_norm_device.cpp
          train/buckets.cpp train/clipping.cpp train/device.cpp train/dropout.cpp train/group_statistics.cpp
          train/layer_norms.cpp train/layer_watch.cpp train/model_probes.cpp train/non_finite.cpp train/numerics.cpp
          train/optimizer.cpp train/parts.cpp train/placement.cpp train/pretrained.cpp train/row_gradients.cpp
          train/step.cpp train/tensors.cpp train/trace.cpp train/weight_average.cpp train/weight_file.cpp
          train/worker.cpp train/onnx/export.cpp train/onnx/operations.cpp train/onnx/recorder.cpp
  LIBRARIES torch flowrun_arena flowrun_detect_onnx flowrun_norm_kernels flowrun_recipe OpenMP::OpenMP_CXX
            ${CMAKE_DL_LIBS})
builtin_stages(flowrun_models
  STAGES models/classifier.cpp models/regressor.cpp models/ssd/ssd.cpp models/torchscript.cpp
         models/translation/lstm.cpp models/translation/transformer.cpp models/unet.cpp
  SOURCES models/ssd/backbone.cpp models/ssd/batched_multibox_loss.cpp models/ssd/multibox_loss.cpp
          models/translation/cross_entropy.cpp models/translation/products.cpp models/translation/translator.cpp
  LIBRARIES torch flowrun_priors flowrun_search OpenMP::OpenMP_CXX)
