#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

class Completion : public CommandTest {
 protected:
  // What Bash would offer.
  std::string offered(const std::string& line) const {
    const std::string script =
        R"(source <("$0" completion bash); COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDBREAKS=' =:' _flowrun "$0"; echo -n "${COMPREPLY[@]}")";
    return Process(Arguments{"/bin/bash", "-c", script} + program() + Arguments{line}, folder.path()).wait().out;
  }
};

TEST_F(Completion, OffersCommandsFlagsAndTheirChoices) {
  folder.write("pets.toml", "");
  folder.write("pets.txt", "");
  EXPECT_EQ(offered("flowrun p"), "pack parity pets.toml predict preview profile");
  EXPECT_EQ(offered("flowrun pets.toml --re"), "--replicas --resume");
  EXPECT_EQ(offered("flowrun draw pets.toml --format "), "dot mermaid");
  EXPECT_EQ(offered("flowrun completion "), "bash fish zsh");
  EXPECT_EQ(offered("flowrun stages random_"), "random_crop random_erase");
  EXPECT_EQ(offered("flowrun eval ru"), "");
}

TEST_F(Completion, OffersShippedGraphsAndThePathsOfSet) {
  EXPECT_EQ(offered("flowrun check --threads 2 builtin:nmt_l"), "nmt_large_vocab nmt_lstm");
  EXPECT_EQ(offered("flowrun builtin:ssd_voc --set "), "data= run. size= train. val.");
  EXPECT_EQ(offered("flowrun builtin:ssd_voc --set train.f"), "train.flip.");
  EXPECT_EQ(offered("flowrun builtin:ssd_voc --set train.flip.p"), "train.flip.probability=");
}

}  // namespace
}  // namespace flowrun::test
