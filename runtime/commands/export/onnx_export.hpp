// A stored model as an ONNX file. The trainer writes the graph, and this adds the metadata and checks the result.
#pragma once

#include <functional>

#include "runtime/commands/export/description.hpp"
#include "runtime/commands/predict/cut_graph.hpp"
#include "runtime/commands/predict/stored_plan.hpp"

namespace flowrun::runtime {

// As for a prediction, with one replica on the CPU. The check uses the `inputs` too, of which there may be none.
CutGraph cut_for_onnx(Document document, const Value& stored, const std::string& chain,
                      const std::vector<std::string>& inputs);

Exported export_onnx(StoredPlan& plan, bool has_inputs, const std::filesystem::path& file,
                     const std::function<bool()>& should_stop);

}  // namespace flowrun::runtime
