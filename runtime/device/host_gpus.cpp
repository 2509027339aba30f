#include "runtime/device/host_gpus.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <fstream>
#include <optional>
#include <set>
#include <span>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::runtime {
namespace {

constexpr unsigned nvidia_vendor = 0x10DE;
constexpr unsigned display_class = 0x03;  // a card's audio and its switches have others
constexpr unsigned least_driver = 525;
constexpr const char* driver_library = "libcuda.so.1";

// That which the text begins with, or 0.
unsigned leading_number(std::string_view text, int base) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  unsigned number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

unsigned bus_attribute(const std::filesystem::path& file) {
  std::string word;
  std::ifstream stream(file);
  stream >> word;
  return leading_number(word, 16);
}

// In the order of their slots, as nvidia-smi numbers them.
std::vector<HostGpu> gpus_on_bus(const std::filesystem::path& bus) {
  std::set<std::filesystem::path> slots;
  std::error_code missing;
  for (const std::filesystem::directory_entry& slot : std::filesystem::directory_iterator(bus, missing)) {
    slots.insert(slot.path());
  }
  std::vector<HostGpu> gpus;
  for (const std::filesystem::path& slot : slots) {
    if (bus_attribute(slot / "vendor") != nvidia_vendor) continue;
    if (bus_attribute(slot / "class") >> 16U != display_class) continue;
    const unsigned device = bus_attribute(slot / "device");
    gpus.push_back({formatted("PCI id {:04x}:{:04x}", nvidia_vendor, device), device});
  }
  return gpus;
}

// By the chip's id, since neither the bus nor an old driver tells the compute capability. Ids rise with the
// generations, except that the P100's lie among Maxwell's.
bool is_before_pascal(const HostGpu& gpu) { return gpu.pci_device < 0x1B00 && gpu.pci_device >> 4U != 0x15F; }

std::string obstacle_for(const HostGpu& gpu, const HostGpus& host, const std::string& failure, bool has_cuda) {
  if (is_before_pascal(gpu)) {
    return "that model is older than Pascal, and flowrun needs compute capability 6.0\n"
           "  no build or driver changes that";
  }
  const char* then_build = has_cuda ? "" : ", and then build with tools/run in a checkout";
  if (!host.complaint.empty()) {
    return formatted("nvidia-smi says \"{}\"\n  mend the driver, or have the job or the container given its GPUs{}",
                     host.complaint, then_build);
  }
  if (host.driver.empty() && !has_cuda) {
    return formatted(
        "there is no nvidia-smi, which comes with the driver\n"
        "  install a driver of version {} or later, or start the container with its GPUs{}",
        least_driver, then_build);
  }
  if (!host.driver.empty() && leading_number(host.driver, 10) < least_driver) {
    return formatted("the NVIDIA driver has version {}, and flowrun needs {}\n  upgrade the driver{}", host.driver,
                     least_driver, then_build);
  }
  if (!host.driver.empty() && host.lacks_library) {
    return formatted(
        "the NVIDIA driver {0} is there, but its library {1} cannot be loaded\n"
        "  install {1} of that version, or add its folder to LD_LIBRARY_PATH; in a container, set "
        "NVIDIA_DRIVER_CAPABILITIES=compute,utility",
        host.driver, driver_library);
  }
  return failure;
}

// Both are of one item of CUDA_VISIBLE_DEVICES.
bool is_gpu_uuid(std::string_view item) { return item.starts_with("GPU-") || item.starts_with("MIG-"); }

std::optional<std::size_t> gpu_number(std::string_view item) {
  std::size_t number = 0;
  if (std::from_chars(item.data(), item.data() + item.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

}  // namespace

HostGpus ask_host_for_gpus() {
  // Every driver knows these fields. A broken one can make nvidia-smi hang.
  constexpr const char* command =
      "timeout 30 nvidia-smi --query-gpu=pci.device_id,driver_version,name --format=csv,noheader 2>/dev/null";
  std::string listing;
  if (std::FILE* output = ::popen(command, "re")) {  // NOLINT(bugprone-command-processor): the command is constant
    for (int byte = std::fgetc(output); byte != EOF; byte = std::fgetc(output)) listing += char(byte);
    ::pclose(output);
  }
  return parse_host_gpus(listing, "/sys/bus/pci/devices");
}

bool finds_driver_library() {
  void* library = ::dlopen(driver_library, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return false;
  ::dlclose(library);
  return true;
}

HostGpus parse_host_gpus(std::string_view listing, const std::filesystem::path& bus) {
  HostGpus host;
  for (const std::string& line : split(listing, '\n')) {
    const std::vector<std::string> fields = split(line, ',');
    if (fields.size() < 3 || !line.starts_with("0x")) continue;
    const std::string name = join(std::span(fields).subspan(2), ",");
    host.gpus.push_back({std::string(trim(name)), leading_number(fields[0], 16) >> 16U});
    host.driver = trim(fields[1]);
  }
  if (!host.gpus.empty()) return host;
  const std::string_view said = trim(listing);
  host.complaint = trim(said.substr(0, said.find('\n')));
  host.gpus = gpus_on_bus(bus);
  return host;
}

std::vector<std::string> why_unusable(const HostGpus& host, const std::string& failure, bool has_cuda) {
  std::vector<std::string> problems;
  for (const HostGpu& gpu : host.gpus) {
    if (&*std::ranges::find(host.gpus, gpu.name, &HostGpu::name) != &gpu) continue;
    problems.push_back(formatted("{} [{}] cannot be used: {}",
                                 counted(std::ranges::count(host.gpus, gpu.name, &HostGpu::name), "GPU"), gpu.name,
                                 obstacle_for(gpu, host, failure, has_cuda)));
  }
  return problems;
}

// CUDA stops reading the list at the first item that names no GPU.
bool hides_every_gpu(std::string_view visible) { return !is_gpu_uuid(trim(visible)) && !gpu_number(trim(visible)); }

std::vector<HostGpu> visible_gpus(const std::vector<HostGpu>& gpus, std::string_view visible) {
  std::vector<HostGpu> named;
  std::set<std::size_t> numbers;
  for (const std::string& item : split(visible, ',')) {
    if (is_gpu_uuid(trim(item))) return gpus;
    const std::size_t number = gpu_number(trim(item)).value_or(gpus.size());
    if (number >= gpus.size()) break;
    if (numbers.insert(number).second) named.push_back(gpus[number]);
  }
  return named;
}

}  // namespace flowrun::runtime
