// The NVIDIA GPUs of this host, as far as they can be known without CUDA, and why a run cannot use them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::runtime {

struct HostGpu {
  std::string name;
  unsigned pci_device = 0;  // the chip's id on the bus
};

struct HostGpus {
  std::vector<HostGpu> gpus;
  std::string driver;          // its version, if nvidia-smi has listed the GPUs
  std::string complaint;       // otherwise its first line, if it has said anything
  bool lacks_library = false;  // libcuda, through which a CUDA build reaches the driver
};

// Runs nvidia-smi.
HostGpus ask_host_for_gpus();

// It loads libcuda to find out.
bool finds_driver_library();

// `listing` has a line for each GPU, as in "0x1DB410DE, 535.104.05, Tesla V100". Where it has none, the driver is
// missing or broken, and the GPUs are those in `bus`, which stands for /sys/bus/pci/devices.
HostGpus parse_host_gpus(std::string_view listing, const std::filesystem::path& bus);

// The cause and the remedy, for each model of GPU. `failure` is why this build lists none, with its own remedy. That is
// left for last, since another build does not help a GPU that is too old, or its driver.
std::vector<std::string> why_unusable(const HostGpus& host, const std::string& failure, bool has_cuda);

// Of a value of CUDA_VISIBLE_DEVICES.
bool hides_every_gpu(std::string_view visible);

// The GPUs that such a value names, by the numbers of nvidia-smi. With a UUID in it, any may be meant.
std::vector<HostGpu> visible_gpus(const std::vector<HostGpu>& gpus, std::string_view visible);

}  // namespace flowrun::runtime
