// The parsers that we wrote ourselves, for libFuzzer and for the test that replays what it has found.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace flowrun::test {

struct FuzzTarget {
  // It may throw a flowrun::Error. Anything else that it throws is a fault.
  std::function<void(std::string_view)> parse;
  std::function<std::vector<std::string>()> sound_inputs;
};

const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace flowrun::test
