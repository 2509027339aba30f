#include <flowrun/stage.hpp>

#include "plugins/read/array/input.hpp"

struct ArrayFiles {
  std::vector<std::filesystem::path> given;
  flowrun::read::InputSettings input{.axes = "hwc"};
  std::vector<std::int64_t> shape;
  std::vector<std::string> files;

  void describe(flowrun::Schema& schema) {
    schema.summary("Read MATLAB or NumPy files as `mat_reader` does, without labels, for `flowrun predict`.");
    schema.example("files = 'demo:spots/val'\nshape = [4, 32, 32]");
    schema.param("files", given, "Files, and folders to search.");
    input.add_to(schema);
    schema.param("shape", shape, "The channels, height and width of every input.").at_least(1).required();
  }

  void setup(flowrun::Setup& setup) {
    files = flowrun::read::list_inputs(given, flowrun::read::list_arrays, setup);
    if (shape.size() != 3) throw flowrun::Refusal("`shape` needs three numbers\n  give the channels, height and width");
    input.shape = flowrun::Shape(shape);
    input.describe_input(setup);
  }

  std::size_t count() const { return files.size(); }

  void read(std::int64_t index, flowrun::Sample& sample) const {
    const std::string& file = files.at(std::size_t(index));
    sample.identify(file, file);
    try {
      input.add_input(*flowrun::read::ArrayFile::open(file), sample);
    } catch (const flowrun::Refusal& refusal) {
      throw flowrun::Unreadable(refusal.what());  // so that the other files go on
    }
  }
};

FLOWRUN_STAGE("array_files", ArrayFiles)
