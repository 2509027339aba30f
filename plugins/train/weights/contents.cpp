#include "plugins/train/weights/contents.hpp"

#include <flowrun/storage.hpp>
#include <set>

#include "formats/checksum.hpp"
#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/pth.hpp"
#include "formats/safetensors.hpp"
#include "plugins/checkpoint/checkpoint.hpp"
#include "plugins/train/weights/source.hpp"

namespace flowrun::weights {
namespace {

namespace fs = std::filesystem;

bool is_safetensors(const fs::path& path) {
  const InputFile file(path);
  std::array<std::byte, 9> start{};
  if (file.size() >= start.size()) file.read(start);
  return start[8] == std::byte{'{'} && start[7] == std::byte{0};
}

void read_safetensors(const fs::path& path, Contents& result) {
  const SafetensorsFile file(path);
  for (const SafetensorsFile::Entry& entry : file.entries()) {
    const auto values = std::make_shared<std::vector<std::byte>>(entry.shape.elements() * entry.dtype.bytes());
    file.read(entry, Tensor{values->data(), entry.dtype, entry.shape});
    result.stored.push_back({entry.name, entry.dtype, entry.shape, std::nullopt, values});
  }
  if (!file.metadata().contains("flowrun_format")) return;
  result.is_flowruns = true;
  if (file.metadata().contains("classes")) {
    const auto stored = [&](const char* key) {
      return file.metadata().contains(key) ? from_json(file.metadata()[key].text()) : Value();
    };
    result.classes = stored("classes").texts();
    // A run without a `normalize` was trained on the levels as they are, which is the default.
    result.normalization = from_value<contract::Normalization>(stored("normalization"));
    result.vocabularies = from_value<ByName<contract::Vocabulary>>(stored("vocabularies"));
    result.architecture = stored("architecture");
  } else if (const fs::path folder = path.parent_path(); storage::exists(folder / "state.json")) {
    if (const std::string damage = output::find_damage(folder); !damage.empty()) {
      throw Refusal(formatted("{} is damaged: {}\n  name another checkpoint in `weights`", folder.string(), damage));
    }
    const contract::Stream stream = output::read_state(folder).attributes.stream;
    result.classes = stream.classes;
    result.normalization =
        stream.model_normalization.value_or(stream.fields["image"].normalization.value_or(contract::Normalization()));
    result.vocabularies = stream.vocabularies;
    result.architecture = stream.architecture;
  }
}

void read_pytorch(const fs::path& path, const std::string& key, Contents& result) try {
  const std::string bytes = read_file(path, UINT64_MAX);
  const PthFile file = read_pth(bytes, key);
  result.key = file.key;
  result.other_keys = file.other_keys;
  std::ranges::copy(file.unread, std::back_inserter(result.unread));
  std::size_t copied = 0;
  for (const PthTensor& found : file.tensors) {
    // Tied weights share their values, but not by the thousand.
    copied += found.shape.elements() * found.dtype.bytes() + found.data.size();
    if (copied > 32 * bytes.size()) throw Error("its tensors claim more bytes than the file has");
    const std::span<const std::byte> values = std::as_bytes(std::span(found.data));
    result.stored.push_back({found.name, found.dtype, found.shape, found.strides,
                             std::make_shared<std::vector<std::byte>>(values.begin(), values.end())});
  }
} catch (const Error& error) {
  throw Refusal(formatted("cannot take weights from {}: {}", path.string(), error.what()));
}

// The SSDs of torchvision and ssd.pytorch, and the latter's vgg16_reducedfc.pth, descend from Caffe's VGG-16, which
// subtracts a mean and divides by nothing. Their files do not say so, but their names give them away.
bool descends_from_caffes_vgg(const std::vector<StoredTensor>& tensors) {
  const auto has = [&](const std::string& name, const Shape& shape) {
    return std::ranges::any_of(tensors, [&](const StoredTensor& tensor) {
      return (tensor.name == name || tensor.name.ends_with("." + name)) && tensor.shape == shape;
    });
  };
  return (has("scale_weight", {512}) && has("features.0.weight", {64, 3, 3, 3})) ||
         (has("0.weight", {64, 3, 3, 3}) && has("31.weight", {1024, 512, 3, 3}));
}

void require_listed(const Contents& file, const WeightSource& source) {
  std::set<std::string> names(file.unread.begin(), file.unread.end());
  for (const StoredTensor& tensor : file.stored) names.insert(tensor.name);
  for (const std::string& name : source.listed_tensors()) {
    if (names.contains(name)) continue;
    throw Refusal(
        formatted("{} lists {}, which none of its shards has\n  download them again", source.file().string(), name));
  }
}

}  // namespace

Contents Contents::read(const fs::path& source, const std::string& key) {
  const WeightSource located(source);
  Contents result{.shards = located.shards().size()};
  Digest all;
  for (const fs::path& shard : located.shards()) {
    all.add(result.checksum = formatted("{:016x}", checksum_of_file(shard)));
    if (!is_safetensors(shard)) {
      read_pytorch(shard, key, result);
    } else if (key.empty()) {
      read_safetensors(shard, result);
    } else {
      throw Refusal(formatted("{} is a safetensors file, which has no entries to choose from\n  remove `weights_key`",
                              shard.string()));
    }
  }
  if (result.shards > 1) result.checksum = all.hex();
  require_listed(result, located);
  if (result.is_flowruns) return result;
  result.normalization = from_value<std::optional<contract::Normalization>>(located.stated_normalization());
  if (!result.normalization && descends_from_caffes_vgg(result.stored)) {
    result.normalization = contract::Normalization{.mean = {123, 117, 104}};
  }
  return result;
}

}  // namespace flowrun::weights
