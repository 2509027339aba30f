#include "formats/files.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

TEST(Fuzzing, EveryParserTakesItsSeeds) {
  for (const auto& [name, target] : fuzz_targets()) {
    for (const std::string& input : target.sound_inputs()) EXPECT_NO_THROW(target.parse(input)) << name;
  }
}

// Each once crashed its parser, or took all memory or time.
TEST(Fuzzing, WhatTheFuzzersFoundIsTakenOrRefused) {
  int cases = 0;
  for (const fs::path& folder : fs::directory_iterator(project_folder() / "tests/fuzz/cases")) {
    for (const fs::path& file : fs::directory_iterator(folder)) {
      const FuzzTarget& target = fuzz_targets().at(folder.filename().string());
      EXPECT_NO_THROW(message_of<Error>([&] { target.parse(read_file(file)); })) << file;
      ++cases;
    }
  }
  EXPECT_GT(cases, 0);
}

}  // namespace
}  // namespace flowrun::test
