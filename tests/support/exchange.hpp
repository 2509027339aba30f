// Trains on several replicas and processes, and compares the weights.
#pragma once

#include <cmath>

#include "formats/safetensors.hpp"
#include "tests/support/branches.hpp"
#include "tests/support/process.hpp"

namespace flowrun::test {

struct Layout {
  int processes = 1;
  int replicas = 1;
};

class Exchange : public CommandTest {
 protected:
  Exchange() { folder.write("branches.toml", branches_graph); }

  // Each in a new folder.
  Outcome train(Layout layout, const Arguments& arguments) {
    out = "r" + std::to_string(++runs_);
    const Arguments all =
        arguments + Arguments{"--json", "--threads", "1", "--out", out, "--replicas", std::to_string(layout.replicas)};
    return layout.processes > 1 ? flowrun_on(layout.processes, all) : flowrun(all);
  }

  // After one step of SGD with momentum, the optimizer's state is that step's gradient.
  std::vector<float> numbers_in(const std::string& file) const {
    const SafetensorsFile tensors(folder / out / "checkpoints" / file);
    std::vector<float> all;
    for (const SafetensorsFile::Entry& entry : tensors.entries()) {
      if (entry.dtype != DType::of<float>()) continue;
      all.resize(all.size() + entry.shape.elements());
      tensors.read(entry, Tensor::over(std::span(all).last(entry.shape.elements())));
    }
    return all;
  }

  std::vector<float> weights() const { return numbers_in("last/model.safetensors"); }

  static double relative_difference(const std::vector<float>& values, const std::vector<float>& expected) {
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      difference += std::pow(double(values.at(i)) - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    return std::sqrt(difference / size);
  }

  std::string out;

 private:
  int runs_ = 0;
};

}  // namespace flowrun::test
