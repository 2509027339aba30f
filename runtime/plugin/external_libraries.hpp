// The libraries that the wheel leaves to others: PyTorch's, with NCCL, and Open MPI's.
#pragma once

#include <filesystem>
#include <string>

namespace flowrun::runtime {

// Loads those that the plugin needs. Returns what is missing and what to install, or nothing.
std::string load_external_libraries(const std::filesystem::path& plugin, const std::string& torch_version);

}  // namespace flowrun::runtime
