#include <algorithm>
#include <flowrun/stage.hpp>
#include <fstream>

namespace fs = std::filesystem;

// A reader says how many samples it has, and gives number `index`. Shuffling, slicing and resuming are done for it.
struct TreeFiles {
  fs::path root;
  std::vector<std::string> classes;
  std::vector<std::pair<fs::path, std::int64_t>> samples;

  void describe(flowrun::Schema& schema) {
    schema.summary("Read ROOT/CLASS/NAME.jpg.").example("root = 'demo:figures/val'");
    schema.makes("encoded", flowrun::Meaning::encoded).makes("labels", flowrun::Meaning::labels);
    schema.param("root", root, "Has a folder for each class.").required();
  }

  void setup(flowrun::Setup& setup) {
    if (!fs::is_directory(root)) throw flowrun::Refusal(root.string() + " is no folder\n  correct `root`");
    for (const fs::path& folder : sorted_entries(root)) {
      if (!fs::is_directory(folder)) continue;
      for (const fs::path& file : sorted_entries(folder)) samples.emplace_back(file, classes.size());
      classes.push_back(folder.filename().string());
    }
    setup.set_classes(classes);
  }

  std::size_t count() const { return samples.size(); }

  // Several threads are here at once.
  void read(std::int64_t index, flowrun::Sample& sample) const {
    const auto& [file, label] = samples.at(std::size_t(index));
    sample.identify(file.lexically_relative(root).string(), file.string());
    std::error_code error;
    const auto size = std::int64_t(fs::file_size(file, error));
    if (error) throw flowrun::Unreadable(error.message());
    auto* bytes =
        reinterpret_cast<char*>(sample.add<std::uint8_t>("encoded", flowrun::Meaning::encoded, {size}).data());
    if (!std::ifstream(file, std::ios::binary).read(bytes, size)) throw flowrun::Unreadable("it cannot be read");
    sample.add<std::int64_t>("labels", flowrun::Meaning::labels, {})[0] = label;
  }

  // A file system's own order differs between machines.
  static std::vector<fs::path> sorted_entries(const fs::path& folder) {
    std::vector<fs::path> entries(fs::directory_iterator(folder), {});
    std::sort(entries.begin(), entries.end());
    return entries;
  }
};

FLOWRUN_STAGE("tree_files", TreeFiles)
