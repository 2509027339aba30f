#include "plugins/models/ssd/detect_onnx.hpp"

#include <algorithm>

namespace flowrun::models {
namespace {

// Boxes [B, P, 4], with their corners in the image unless they lie wholly outside it.
std::string add_decode(OnnxGraph& graph, std::span<const Box> priors, const std::string& offsets, Size image) {
  std::vector<float> centers;
  std::vector<float> sides;
  for (const Box& prior : priors) {
    centers.insert(centers.end(), {float(prior.center().x), float(prior.center().y)});
    sides.insert(sides.end(), {prior.width(), prior.height()});
  }
  const Shape pairs{std::ssize(priors), 2};
  const std::string side = graph.floats(sides, pairs);
  const auto times = [&](const std::string& value, double factor) {
    return graph.add("Mul", {value, graph.scalar(float(factor))});
  };
  const std::string shift = graph.add("Mul", {times(graph.slice(offsets, 2, 0, 2), center_variance), side});
  const std::string center = graph.add("Add", {graph.floats(centers, pairs), shift});
  const std::string power =
      graph.add("Min", {times(graph.slice(offsets, 2, 2, 4), size_variance), graph.scalar(float(most_log_stretch))});
  const std::string half = times(graph.add("Mul", {graph.add("Exp", {power}), side}), 0.5);
  const std::string far_corner = graph.floats({float(image.width), float(image.height)}, {2});
  return graph.add("Concat",
                   {graph.add("Max", {graph.add("Sub", {center, half}), graph.scalar(0)}),
                    graph.add("Min", {graph.add("Add", {center, half}), far_corner})},
                   {{"axis", 2}});
}

// From each image's `boxes`, those at its `places`, which may have further axes.
std::string add_choice(OnnxGraph& graph, const std::string& boxes, const std::string& places) {
  return graph.add("GatherND", {boxes, graph.reshape(places, {0, -1, 1})}, {{"batch_dims", 1}});
}

}  // namespace

// A candidate that drops out keeps its place, with a score of -1. So no size but the batch's varies.
std::string add_detect(OnnxGraph& graph, std::span<const Box> priors, const std::string& offsets,
                       const std::string& scores, std::int64_t classes, Size image, const DetectSettings& settings) {
  const std::int64_t top = std::min<std::int64_t>(settings.top, std::ssize(priors));
  const std::int64_t keep = std::min<std::int64_t>(settings.keep, classes * top);
  const std::string none = graph.scalar(-1);
  const std::string zero = graph.scalar(0);

  const std::string by_class =
      graph.add("Transpose", {graph.slice(scores, 2, 1, 1 + classes)}, {{"perm", OnnxGraph::Integers{0, 2, 1}}});
  const OnnxGraph::Names best = graph.add_with_outputs(2, "TopK", {by_class, graph.integers({top})});
  const std::string boxes = add_choice(graph, add_decode(graph, priors, offsets, image), best[1]);

  // Each class of each image is suppressed as an image of one class.
  const std::string rivals = graph.reshape(boxes, {-1, top, 4});
  const std::string rival_scores = graph.reshape(best[0], {-1, 1, top});
  const std::string sides = graph.add("Sub", {graph.slice(rivals, 2, 2, 4), graph.slice(rivals, 2, 0, 2)});
  const std::string shorter =
      graph.reshape(graph.add("ReduceMin", {sides}, {{"axes", OnnxGraph::Integers{2}}}), {-1, 1, top});
  const std::string counts =
      graph.add("And", {graph.add("Greater", {shorter, zero}),
                        graph.add("GreaterOrEqual", {rival_scores, graph.scalar(float(settings.min_score))})});
  const std::string survivors =
      graph.add("NonMaxSuppression", {rivals, graph.add("Where", {counts, rival_scores, none}), graph.integers({keep}),
                                      graph.floats({float(settings.nms_iou)}, {1}), graph.floats({-0.5F}, {1})});
  const std::string left = graph.add("ScatterND", {graph.add("Expand", {none, graph.add("Shape", {rival_scores})}),
                                                   survivors, graph.add("GatherND", {rival_scores, survivors})});

  const OnnxGraph::Names kept =
      graph.add_with_outputs(2, "TopK", {graph.reshape(left, {-1, classes * top}), graph.integers({keep})});
  const std::string score = graph.reshape(kept[0], {0, keep, 1});
  const std::string label = graph.add("Div", {graph.reshape(kept[1], {0, keep, 1}), graph.integers({top})});
  const std::string rows = graph.add(
      "Concat", {add_choice(graph, boxes, kept[1]), score, graph.add("Cast", {label}, {{"to", OnnxGraph::float32}})},
      {{"axis", 2}});
  const std::string blank = graph.floats({0, 0, 0, 0, 0, -1}, {6});
  std::string found = graph.add("Where", {graph.add("GreaterOrEqual", {score, zero}), rows, blank});
  if (keep == settings.keep) return found;
  const std::string blanks = graph.add(
      "Expand",
      {blank,
       graph.add("Concat", {graph.add("Shape", {found}, {{"end", 1}}), graph.integers({settings.keep - keep, 6})},
                 {{"axis", 0}})});
  return graph.add("Concat", {found, blanks}, {{"axis", 1}});
}

}  // namespace flowrun::models
