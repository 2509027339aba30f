// The generated data that a stage is verified on.
#pragma once

#include <string>
#include <vector>

#include "runtime/setup/assembly.hpp"

namespace flowrun::runtime {

struct DataKind {
  const char* title;
  const char* nodes;  // TOML, up to the batcher; null for no data
};

namespace data_kinds {

inline constexpr DataKind none{"its own data", nullptr};
inline constexpr DataKind scenes{
    "generated images with boxes, points and a mask",
    "{stage='voc_reader', root='demo:shapes', split='val'}, {stage='decoder'}, {stage='resize', shorter_side=48}"};
inline constexpr DataKind files{"generated JPEG files with boxes",
                                "{stage='voc_reader', root='demo:shapes', split='val'}"};
inline constexpr DataKind decoded{"generated images, as they are decoded",
                                  "{stage='voc_reader', root='demo:shapes', split='val'}, {stage='decoder'}"};
inline constexpr DataKind figures{
    "generated images of one class each",
    "{stage='folder_reader', root='demo:figures', split='val', shuffle=true}, {stage='decoder'}, "
    "{stage='resize', size=64}"};
inline constexpr DataKind square_scenes{
    "generated images with boxes",
    "{stage='voc_reader', root='demo:shapes', split='val'}, {stage='decoder'}, {stage='resize', size=128}"};
inline constexpr DataKind cells{
    "generated images with a class for each pixel",
    "{stage='mask_reader', root='demo:cells'}, {stage='decoder'}, {stage='resize', size=64}"};
inline constexpr DataKind arrays{"generated arrays", "{stage='mat_reader', root='demo:spots', split='val'}"};
inline constexpr DataKind sentences{
    "generated sentences",
    "{stage='text_reader', source='demo:phrases/val.source', target='demo:phrases/val.target', shuffle=true}"};

}  // namespace data_kinds

// A graph for the CPU whose chain `train` has those nodes, and then `more`.
Document test_graph(const DataKind& kind, const std::string& more);

// Samples as they reach a batcher.
class TestData {
 public:
  static constexpr std::size_t count = 48;

  explicit TestData(const DataKind& kind);

  std::vector<Record> samples;
  Value stream = Value::table();
  Value attachments = Value::table();

 private:
  // The samples' pixel sources belong to their stages.
  std::optional<Graph> graph_;
  std::optional<Assembly> assembly_;
};

// A checksum by field, and for the key and the attributes. It renders the images.
Value summary_of(Record& record);

// What two summaries first differ in, as in `the field "image"`. Empty if they are equal.
std::string first_difference(const Value& first, const Value& second);

}  // namespace flowrun::runtime
