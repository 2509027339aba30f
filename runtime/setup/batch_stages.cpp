#include "runtime/setup/batch_stages.hpp"

#include <flowrun/contracts/stream.hpp>

#include "formats/formatted.hpp"
#include "runtime/base/console.hpp"

namespace flowrun::runtime {

void tell_of_batch_stages(const Graph& graph, const DataPath& path, const Streams& streams) {
  const std::vector<std::size_t> places = path.batch_stages();
  if (places.empty()) return;
  if (graph.images() != "floats") {
    note(formatted("{} needs its batches in main memory, so the CPU makes the images of {}",
                   path.nodes[places[0]].node->id, path.batcher().chain));
  }
  tell_that_slices_matter(path, graph.budget().replicas, "replica");

  // The maps back to the decoded images were taken at the batcher.
  if (!graph.is_evaluated(path.batcher()) || !path.stream[&contract::Stream::fields].contains("boxes")) return;
  for (const std::size_t place : places) {
    const GraphNode& node = *path.nodes[place].node;
    if (contract::image_of(streams.at(&node)).moved_by != node.id) continue;
    warn(
        formatted("{}: if {} moves the images, their boxes cannot be traced back to the originals\n  move them before "
                  "the batcher; if it does not, declare keeps_geometry",
                  node.origin.text(), node.id));
  }
}

void tell_that_slices_matter(const DataPath& path, int slices, const char* noun) {
  if (slices == 1) return;
  for (const std::size_t place : path.batch_stages()) {
    note(formatted("{0} sees one {1}'s slice at a time, so the batches may depend on the number of {1}s",
                   path.nodes[place].node->id, noun));
  }
}

}  // namespace flowrun::runtime
