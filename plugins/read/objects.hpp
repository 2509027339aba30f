// Labelled boxes as annotation files give them: their repair, and the table of their classes.
#pragma once

#include <array>
#include <cstdint>
#include <flowrun/geometry.hpp>
#include <flowrun/sample.hpp>
#include <flowrun/setup.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace flowrun::read {

// A line of a user's file, and where to report what is wrong there.
struct Place {
  Node node;
  std::string file;
  std::int64_t line = 0;
  std::string image;  // which it is about, if the file covers many

  void report(const char* kind, Action action, const std::string& message) const {
    node.report({kind, action, file, line, image.empty() ? message : "for " + image + ", " + message});
  }
};

// With a decimal point or comma. Not a number, if it is none.
double coordinate_from(std::string_view text);

// Of a polygon's x, y, x, y and so on. Not numbers, if one of those is none.
std::array<double, 4> corners_around(std::span<const double> polygon);

// x0, y0, x1, y1 as they were written. Swapped corners are repaired, and a box without an area or with something that
// is not a number is skipped. Clipping is the decoder's, which knows the image's true size.
std::optional<Box> repair_box(const std::array<double, 4>& corners, const Place& place);

// Tells from all boxes of a data set whether they are in pixels or relative to their images.
class CoordinateCheck {
 public:
  void add(const Box& box, const std::string& file);

  // Refuses them if they are not what the reader's `coordinates` says.
  void require(bool relative) const;

 private:
  std::int64_t boxes_ = 0;
  std::int64_t far_out_ = 0;
  float largest_ = 0;
  std::string file_;  // of the largest corner
  std::string small_file_;
};

// Of relative boxes, which are about the upright image unless `stated` is the size that it is stored in.
void scale_to_pixels(std::span<Box> boxes, const Sample& with_encoded, Size stated = {});

// Names that differ only in case are one class.
class ClassTable {
 public:
  // With `given` names, those are the classes, in that order. Otherwise they are what is found, sorted.
  ClassTable(const std::vector<std::string>& given, bool ignore_others);

  // A number for `renumbering`, or none if the object is to be left out.
  std::optional<std::int64_t> add(std::string name, const Place& place);

  // A class that a file declares is one even if no object has it, unless the classes are given.
  void declare(const std::string& name, const Place& place);

  std::vector<std::string> names() const;

  // From what `add` returned to the index in `names`.
  std::vector<std::int64_t> renumbering() const;

 private:
  bool fixed_;
  bool ignore_others_;
  std::vector<std::string> names_;
  std::map<std::string, std::int64_t> numbers_;  // by lower-case name
};

}  // namespace flowrun::read
