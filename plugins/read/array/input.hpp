// A file's array as the field "input": a raster of float32 [channels, height, width].
#pragma once

#include <flowrun/sample.hpp>
#include <flowrun/schema.hpp>
#include <flowrun/setup.hpp>

#include "plugins/read/array/array.hpp"
#include "plugins/read/folder.hpp"

namespace flowrun::read {

FilesByStem list_arrays(const std::filesystem::path& folder);

struct InputSettings {
  std::string variable;
  std::string axes = "auto";
  std::string target_variable;  // which is never the input
  Shape shape;                  // of every input

  // The first three.
  void add_to(Schema& schema);

  // Takes the shape that most of the first files have, and settles `axes` by it.
  void learn_shape(const std::vector<std::string>& files, Setup& setup);

  // Tells the stages after the reader the shape.
  void describe_input(Setup& setup) const;

  // Another shape, or a value that is not finite, makes the sample unreadable.
  void add_input(ArrayFile& file, Sample& sample) const;
};

}  // namespace flowrun::read
