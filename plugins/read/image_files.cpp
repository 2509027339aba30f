#include <flowrun/stage.hpp>

#include "plugins/read/folder.hpp"

struct ImageFiles {
  std::vector<std::filesystem::path> given;
  std::vector<std::string> files;

  void describe(flowrun::Schema& schema) {
    schema.summary("Read images that have no labels, for `flowrun predict`.")
        .makes("encoded", flowrun::Meaning::encoded);
    schema.example("files = 'demo:figures/val'");
    schema.param("files", given, "Files, and folders to search.");
  }

  void setup(flowrun::Setup& setup) { files = flowrun::read::list_inputs(given, flowrun::read::list_images, setup); }

  std::size_t count() const { return files.size(); }

  void read(std::int64_t index, flowrun::Sample& sample) const {
    const std::string& file = files.at(std::size_t(index));
    sample.identify(file, file);
    flowrun::read::add_encoded(sample, file);
  }
};

FLOWRUN_STAGE("image_files", ImageFiles)
