// tests/install builds and trains what it writes.
#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

using NewStage = CommandTest;

TEST_F(NewStage, EveryFileGetsTheName) {
  EXPECT_EQ(flowrun({"new-stage", "soft_light", "--json"}).json()["files"].size(), 5);
  EXPECT_THAT(read("soft_light/soft_light.cpp"), mentions("FLOWRUN_STAGE(\"soft_light\", SoftLight)"));
  EXPECT_THAT(read("soft_light/graph.toml"), mentions("stage = \"soft_light\""));
  EXPECT_THAT(read("soft_light/CMakeLists.txt"), mentions("SOURCES soft_light.cpp", build_folder().string()));
}

TEST_F(NewStage, ABadNameOrAFolderInUseIsRefused) {
  folder.write("mine/notes.txt", "kept");
  const std::vector<std::pair<std::string, std::string>> cases{{"Blur", "lower-case"}, {"a/b", "--out"},
                                                               {"2x", "lower-case"},   {"liberal", "lib"},
                                                               {"flip", "built-in"},   {"mine", "there already"}};
  for (const auto& [name, words] : cases) {
    const Outcome outcome = flowrun({"new-stage", name});
    EXPECT_EQ(outcome.status, 2) << name;
    EXPECT_THAT(outcome.err, mentions(words));
  }
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator(folder.path()), {}), 2);
}

}  // namespace
}  // namespace flowrun::test
