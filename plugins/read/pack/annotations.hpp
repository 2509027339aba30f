// Labels and boxes from formats that give classes as numbers: checked once, and then kept compactly.
#pragma once

#include <cstdint>
#include <flowrun/sample.hpp>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/digest.hpp"
#include "formats/ragged.hpp"
#include "plugins/read/objects.hpp"

namespace flowrun::read {

// One sample's numbers, as they were written.
struct Annotation {
  std::vector<double> labels;
  bool is_list = false;           // otherwise there is one label, for the whole sample
  std::vector<double> corners;    // x0, y0, x1, y1 of each box
  std::vector<double> difficult;  // one for each box, or none
};

class Annotations {
 public:
  struct Layout {
    bool labels = false;
    bool boxes = false;
    bool relative = false;
    std::vector<std::string> classes;  // if empty, the labels' numbers
  };

  explicit Annotations(Layout layout) : layout_(std::move(layout)) {}

  // Adds the next sample. If `parse` throws, or gives what makes no sense, the sample is unreadable.
  void add(const Place& place, const std::function<Annotation()>& parse);

  // After the last sample: refuses coordinates of the wrong kind, and describes fields and classes. `digest` covers the
  // rest of the data, and is completed into the stream's fingerprint.
  void describe(Setup& setup, Digest digest) const;

  std::span<const std::int64_t> labels(std::size_t index) const { return labels_[index]; }

  // Throws if the sample is unreadable.
  void check(std::size_t index) const;

  // Relative boxes need the field "encoded".
  void fill(std::size_t index, Sample& sample) const;

 private:
  void check_numbers(const Annotation& annotation) const;
  void add_label(double label, const Place& place);
  void add_object(const Annotation& annotation, std::size_t object, const Place& place);
  std::vector<std::string> class_names() const;

  Layout layout_;
  Ragged<std::int64_t> labels_;
  std::vector<bool> is_list_;
  std::vector<Box> boxes_;  // these two have one for each label
  std::vector<std::uint8_t> difficult_;
  std::map<std::size_t, std::string> problems_;

  // Each with the first place that has it.
  std::pair<double, std::string> largest_label_{-1, ""};
  CoordinateCheck coordinates_;
};

}  // namespace flowrun::read
