// For tests that look at the batches of a graph, which is g.toml.
#pragma once

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "tests/support/process.hpp"
#include "tests/support/tensors.hpp"

namespace flowrun::test {

class DumpTest : public CommandTest {
 protected:
  struct Dump {
    std::vector<fs::path> files;  // one for each batch
    Value findings;
  };

  Dump dump(int batches, const Arguments& flags = {}) {
    const std::string out = formatted("dump{}", ++dumps_);
    const Value result =
        flowrun(Arguments{"dump", "g.toml", "--json", "--batches", std::to_string(batches), "--out", out} + flags)
            .json();
    Dump made{{}, result["findings"]};
    for (const std::string& file : result["files"].texts()) made.files.push_back(folder / file);
    EXPECT_EQ(std::ssize(made.files), batches);
    return made;
  }

  std::string refusal(const Arguments& flags) const {
    const Outcome outcome = flowrun(Arguments{"dump", "g.toml", "--out", "refused"} + flags);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  }

  // For each batch, = if it has the same bytes in both, and x if not.
  std::string comparison(const Dump& first, const Dump& second) const {
    std::string marks;
    for (std::size_t i = 0; i < first.files.size(); ++i) {
      marks += read(first.files[i].string()) == read(second.files.at(i).string()) ? '=' : 'x';
    }
    return marks;
  }

  static std::vector<std::string> keys_in(const fs::path& file) {
    return from_json(SafetensorsFile(file).metadata()["keys"].text()).texts();
  }

 private:
  int dumps_ = 0;
};

}  // namespace flowrun::test
