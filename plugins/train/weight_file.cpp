#include "plugins/train/weight_file.hpp"

#include <fcntl.h>

#include <format>

#include "formats/checksum.hpp"
#include "formats/json.hpp"
#include "formats/pth.hpp"
#include "formats/safetensors.hpp"
#include "plugins/output/checkpoint.hpp"
#include "plugins/weights/hub.hpp"

namespace flowrun::train {
namespace {

namespace fs = std::filesystem;

at::TensorOptions options_of(DType dtype) { return borrow(Tensor{nullptr, dtype, {0}}).options(); }

at::IntArrayRef sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

fs::path locate(const fs::path& source) {
  if (source.native().starts_with(weights::hub_prefix)) {
    return weights::fetch_from_hub(source.native().substr(std::strlen(weights::hub_prefix)));
  }
  for (const fs::path& file : {source / "checkpoints/best/model.safetensors", source / "model.safetensors",
                               source / "pytorch_model.bin", source}) {
    if (fs::is_regular_file(file)) return file;
  }
  throw Refusal(
      std::format("`weights` is {}, which {}\n  name a safetensors or PyTorch file, a run's folder, or hf:OWNER/NAME",
                  source.string(), fs::exists(source) ? "holds no checkpoint" : "does not exist"));
}

bool is_safetensors(const fs::path& path) {
  const File file(path, O_RDONLY);
  std::array<std::byte, 9> start{};
  if (file.size() >= start.size()) file.read(start);
  return start[8] == std::byte{'{'} && start[7] == std::byte{0};
}

void read_safetensors(const fs::path& path, WeightFile& result) {
  const SafetensorsFile file(path);
  for (const SafetensorsFile::Entry& entry : file.entries()) {
    file.read(
        entry,
        borrow(
            result.tensors.emplace_back(entry.name, at::empty(sizes_of(entry.shape), options_of(entry.dtype))).second));
  }
  if (!file.metadata().contains("flowrun_format")) return;
  if (file.metadata().contains("classes")) {
    const auto stored = [&](const char* key) {
      return file.metadata().contains(key) ? from_json(file.metadata()[key].text()) : Value();
    };
    result.classes = stored("classes").texts();
    result.normalization = stored("normalization");
    result.vocabularies = stored("vocabularies");
    result.architecture = stored("architecture");
  } else if (const fs::path folder = path.parent_path(); fs::exists(folder / "state.json")) {
    if (const std::string damage = output::find_damage(folder); !damage.empty()) {
      throw Refusal(std::format("{} is damaged: {}\n  name another checkpoint in `weights`", folder.string(), damage));
    }
    const Value stream = output::read_state(folder)["attributes"]["stream"];
    result.classes = stream["classes"].texts();
    result.normalization = stream["fields"]["image"]["normalization"];
    result.vocabularies = stream["vocabularies"];
    result.architecture = stream["architecture"];
  }
}

void read_pytorch(const fs::path& path, WeightFile& result) try {
  const std::string bytes = read_file(path, UINT64_MAX);
  std::size_t copied = 0;
  for (const PthTensor& found : read_pth(bytes)) {
    // Tied weights share their values, but not by the thousand.
    copied += found.shape.elements() * found.dtype.bytes() + found.data.size();
    if (copied > 32 * bytes.size()) throw Error("its tensors claim more bytes than the file has");
    const at::Tensor values =
        at::empty({std::int64_t(found.data.size() / found.dtype.bytes())}, options_of(found.dtype));
    std::ranges::copy(found.data, static_cast<char*>(values.data_ptr()));
    result.tensors.emplace_back(found.name, values.as_strided(sizes_of(found.shape), sizes_of(found.strides)));
  }
} catch (const Error& error) {
  throw Refusal(std::format("cannot take weights from {}: {}", path.string(), error.what()));
}

}  // namespace

WeightFile WeightFile::read(const fs::path& source) {
  const fs::path file = locate(source);
  WeightFile result{.checksum = std::format("{:016x}", checksum_of_file(file))};
  is_safetensors(file) ? read_safetensors(file, result) : read_pytorch(file, result);
  return result;
}

}  // namespace flowrun::train
