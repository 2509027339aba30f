# File formats that both the runtime and plugins speak. They depend on the SDK's plain types alone.
add_library(flowrun_formats STATIC files.cpp json.cpp safetensors.cpp text.cpp)
target_include_directories(flowrun_formats PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(flowrun_formats PUBLIC flowrun::sdk PRIVATE nlohmann_json::nlohmann_json)
