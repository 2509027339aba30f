#include <flowrun/stage.hpp>

#include "plugins/read/folder.hpp"

struct ImageFiles {
  std::vector<std::filesystem::path> given;
  bool arrays = false;
  std::vector<std::string> files;

  void describe(flowrun::Schema& schema) {
    schema.summary("Read images that have no labels, for `flowrun predict`.")
        .makes("encoded", flowrun::Meaning::encoded);
    schema.example("files = 'demo:figures/val'");
    schema.param("files", given, "Files, and folders to search.");
    schema.param("arrays", arrays, "Search the folders for MATLAB and NumPy files too.");
  }

  static flowrun::read::FilesByStem list_with_arrays(const std::filesystem::path& folder) {
    flowrun::read::FilesByStem found = flowrun::read::list_images(folder);
    for (const auto& [stem, namesakes] : flowrun::read::list_files(folder, {".mat", ".npy"})) {
      found[stem].insert(found[stem].end(), namesakes.begin(), namesakes.end());
    }
    return found;
  }

  void setup(flowrun::Setup& setup) {
    files = flowrun::read::list_inputs(given, arrays ? list_with_arrays : flowrun::read::list_images, setup);
  }

  std::size_t count() const { return files.size(); }

  void read(std::int64_t index, flowrun::Sample& sample) const {
    const std::string& file = files.at(std::size_t(index));
    sample.identify(file, file);
    flowrun::read::add_encoded(sample, file);
  }
};

FLOWRUN_STAGE("image_files", ImageFiles)
