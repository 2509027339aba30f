#include "runtime/commands/init/box_survey.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/geometry.hpp>
#include <mutex>

#include "runtime/pipeline/pipeline.hpp"

namespace flowrun::runtime {
namespace {

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values.at(std::size_t(share * double(values.size())));
}

}  // namespace

BoxSurvey survey_boxes(DataPath path, const Budget& budget) {
  constexpr std::size_t decoder = 1;
  constexpr std::int64_t batch_size = 16;
  constexpr std::int64_t most_batches = 32;
  std::mutex mutex;
  std::vector<double> image_sides;
  std::vector<double> box_shares;
  for (std::size_t node = decoder + 1; node < path.batcher_place(); ++node) path.nodes[node].stage = nullptr;
  path.discards = true;
  path.sampler = Sampler(Mixture::of({path.all_of(0)}), true, Random(0), batch_size);
  path.inspect = [&](std::size_t node, const Draw& /*draw*/, Record& sample) {
    if (node != decoder) return;
    const auto [width, height] = sample.at("image").size();
    const double side = std::sqrt(double(width) * height);
    const StoredField& boxes = sample.at("boxes");
    const std::scoped_lock lock(mutex);
    image_sides.push_back(side);
    for (const Box& box : std::span(static_cast<const Box*>(boxes.tensor().data), std::size_t(boxes.shape[0]))) {
      box_shares.push_back(std::sqrt(double(box.area())) / side);
    }
  };
  try {
    const std::int64_t batches = std::min(most_batches, path.sampler.batches_per_epoch());
    Engine engine(budget.threads);
    Pipeline pipeline(engine, path, budget);
    pipeline.start({}, batches);
    for (std::int64_t batch = 0; batch < batches; ++batch) pipeline.take(0);
  } catch (const Error&) {
    return {};  // faulty data still gets a graph, which `check` needs to list the faults
  }
  if (box_shares.empty()) return {};
  return {double(box_shares.size()) / double(image_sides.size()), quantile(box_shares, 0.05),
          quantile(image_sides, 0.5)};
}

}  // namespace flowrun::runtime
