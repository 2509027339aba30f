// What a reader's keypoints are called, which are each other's mirror images, and how precisely each can be placed.
#pragma once

#include <flowrun/contracts/stream.hpp>
#include <flowrun/schema.hpp>
#include <optional>
#include <string>
#include <vector>

namespace flowrun::read {

// As a data set's files have it.
struct WrittenKeypoints {
  std::size_t count = 0;
  std::vector<std::string> names;  // or none
  std::vector<int> mirror;         // or none
};

struct KeypointKeys {
  std::vector<std::string> names;
  std::optional<TextMap> pairs;
  std::vector<double> sigmas;

  void add_to(Schema& schema);

  // The keys go before what is written. Refuses those that do not fit it.
  contract::FieldDescription describe(const WrittenKeypoints& written) const;
};

// Whether each is the twin of its twin.
bool is_mirror(const std::vector<int>& twins);

}  // namespace flowrun::read
