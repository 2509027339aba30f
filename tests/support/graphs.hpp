// Graphs written as text, for the tests of the runtime.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/graph/graph.hpp"
#include "runtime/graph/override.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {

class GraphTest : public ::testing::Test {
 protected:
  GraphTest() { ::setenv("FLOWRUN_PLUGIN_PATH", fixture_folder().c_str(), 1); }

  // The text becomes graph.toml in `folder`.
  std::unique_ptr<runtime::Graph> load(const std::string& text, const std::vector<std::string>& sets = {}) const {
    runtime::Document document = runtime::Document::load(folder.write("graph.toml", text).string());
    for (const std::string& set : sets) runtime::apply_assignment(document, set, "--set " + set);
    return std::make_unique<runtime::Graph>(std::move(document));
  }

  std::string refusal(const std::string& text, const std::vector<std::string>& sets = {}) const {
    return message_of([&] { load(text, sets); });
  }

  static const runtime::GraphNode& node(const runtime::Graph& graph, std::string_view id) {
    for (const runtime::GraphNode* candidate : graph.nodes()) {
      if (candidate->id == id) return *candidate;
    }
    throw Error("there is no node " + std::string(id));
  }

  TemporaryFolder folder;
};

}  // namespace flowrun::test
