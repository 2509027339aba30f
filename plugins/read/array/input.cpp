#include "plugins/read/array/input.hpp"

#include <algorithm>
#include <cmath>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

std::string title_of(const Array& array) { return array.name.empty() ? "its array" : "\"" + array.name + "\""; }

const Shape& checked_shape(const Array& array) {
  if (array.shape.rank() <= 3) return array.shape;
  throw Unreadable(formatted("{} is {}, and a sample has at most 3 axes", title_of(array), array.shape.text()));
}

Shape input_shape(const Shape& shape, bool channels_last) {
  if (shape.rank() == 3) return channels_last ? Shape{shape[2], shape[0], shape[1]} : shape;
  return shape.rank() == 2 ? Shape{1, shape[0], shape[1]} : Shape{1, 1, std::int64_t(shape.elements())};
}

// Few channels are the shortest axis. Many, as of a spectrum, are the odd one beside a square.
bool has_channels_last(const Shape& shape, const std::string& axes, const std::string& file) {
  constexpr std::int64_t few = 4;
  if (axes != "auto" || shape.rank() != 3) return axes != "chw";
  const auto [first, middle, last] = std::array{shape[0], shape[1], shape[2]};
  if (first <= few && middle > few && last > few) return false;
  if (first > few && (last < std::min(first, middle) || (first == middle && last != first))) return true;
  throw Refusal(
      formatted("{} holds an array of {}, which could have {} or {} channels\n  set axes = \"chw\" if they "
                "come first, or \"hwc\" if they come last",
                file, shape.text(), first, last));
}

}  // namespace

FilesByStem list_arrays(const std::filesystem::path& folder) { return list_files(folder, {".mat", ".npy"}); }

void InputSettings::add_to(Schema& schema) {
  schema.makes("input", Meaning::raster);
  schema.param("variable", variable, "The sample's array in a MAT-file. If empty, its only one that is no scalar.");
  schema
      .param("axes", axes,
             "The order of three axes: height, width and channels, as MATLAB has images, or the channels first. `auto` "
             "goes by the shape, and refuses one that leaves doubt.")
      .one_of({"auto", "hwc", "chw"});
  schema.param("target_variable", target_variable,
               "The targets' array: in the file or files that `labels` names, or else in each sample's own.");
}

void InputSettings::learn_shape(const std::vector<std::string>& files, Setup& setup) {
  std::vector<Shape> shapes;
  std::vector<std::string> owners;
  std::string problem;
  for (const std::string& file : std::span(files).first(std::min<std::size_t>(files.size(), 15))) {
    try {
      const Array array = ArrayFile::open(file)->choose_input(variable, target_variable);
      shapes.push_back(checked_shape(array));
      owners.push_back(file);
    } catch (const Unreadable& fault) {
      if (problem.empty()) problem = formatted("{}: {}", file, fault.what());
    }
  }
  if (shapes.empty()) {
    throw Refusal(problem + "\n  none of the first files can be read; `variable` names the array to take");
  }
  const auto usual =
      std::ranges::max_element(shapes, {}, [&](const Shape& one) { return std::ranges::count(shapes, one); });
  const bool channels_last = has_channels_last(*usual, axes, owners[std::size_t(usual - shapes.begin())]);
  shape = input_shape(*usual, channels_last);
  if (axes == "auto" && !channels_last) {
    setup.note(formatted("arrays of {} are read with their {} first; `axes` can say otherwise", usual->text(),
                         counted(shape[0], "channel")));
  }
  axes = channels_last ? "hwc" : "chw";
}

void InputSettings::describe_input(Setup& setup) const {
  Value& field = setup.stream.entry(&contract::Stream::fields).entry("input");
  field.entry(&contract::FieldDescription::shape) = Value::list(shape);
  field.entry(&contract::FieldDescription::size) = Value::list({shape[2], shape[1]});
}

void InputSettings::add_input(ArrayFile& file, Sample& sample) const {
  const Array array = file.choose_input(variable, target_variable);
  const bool channels_last = has_channels_last(checked_shape(array), axes, sample.file());
  if (const Shape found = input_shape(array.shape, channels_last); found != shape) {
    throw Unreadable(formatted("{} has the channels, height and width {}, where {} is expected", title_of(array),
                               found.text(), shape.text()));
  }
  const std::span<float> values = sample.add<float>("input", Meaning::raster, shape);
  array.copy_to(values, channels_last);
  if (const auto faulty = std::ranges::count_if(values, [](float value) { return !std::isfinite(value); });
      faulty > 0) {
    throw Unreadable(formatted("{} of the values in {} are NaN, or infinite as float32", faulty, title_of(array)));
  }
}

}  // namespace flowrun::read
