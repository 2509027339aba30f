// What a stage in Python may ask of the host during one call. python/flowrun/stages/sample.py makes these requests.
#pragma once

#include <flowrun/abi.h>

#include <cstddef>
#include <flowrun/sample.hpp>
#include <flowrun/value.hpp>
#include <memory>
#include <string>
#include <vector>

#include "formats/channel.hpp"

namespace flowrun::runtime {

class Requests {
 public:
  Requests() = default;

  // The worker knows each sample by its place in this list.
  explicit Requests(flowrun_node* node, const std::vector<flowrun_sample*>& samples = {})
      : node_(node), samples_(samples.begin(), samples.end()) {}

  // The answer has a status, the result or a message, and the worker's arrays that no longer stand for their fields.
  Value serve(const Value& request, const Channel& channel);

  // Copies the arrays that come with a message into their fields.
  void take_arrays(const Value& message, const Channel& channel);

 private:
  // A field of which the worker has a copy to write to.
  struct Edited {
    std::size_t sample = 0;
    std::string name;
    std::weak_ptr<const void> buffer;
  };

  Sample& sample_at(const Value& number) { return samples_.at(std::size_t(number.integer())); }
  Value answer(const Value& request, const Channel& channel);
  Value answer_about(Sample sample, const Value& request, const Channel& channel);
  void note_edited(const Value& number, const std::string& name);
  Value take_outdated();

  flowrun_node* node_ = nullptr;
  std::vector<Sample> samples_;
  std::vector<SampleCopy> copies_;
  std::vector<Edited> edited_;
};

}  // namespace flowrun::runtime
