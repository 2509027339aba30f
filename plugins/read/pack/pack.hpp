// The three kinds of file that pack_reader reads, behind one interface.
#pragma once

#include <cstdint>
#include <filesystem>
#include <flowrun/parameter.hpp>
#include <flowrun/sample.hpp>
#include <flowrun/setup.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/read/frame_choice.hpp"
#include "plugins/read/pack/shards.hpp"

namespace flowrun::read {

// Any thread may call it, several at once.
class Pack {
 public:
  virtual ~Pack() = default;

  virtual std::size_t count() const = 0;
  virtual std::string key(std::size_t index) const = 0;
  virtual const Shards& shards() const = 0;
  virtual ShardExtent extent_of(std::size_t index) const = 0;  // which covers all that `read` reads

  // `held` is of the sample's shard.
  virtual void read(std::size_t index, const HeldBytes& held, const FrameChoice& frame, Sample& sample) const = 0;
  virtual std::span<const std::int64_t> labels(std::size_t index) const = 0;

  // From the headers of its photos, if they have boxes.
  virtual FrameEvidence frame_evidence(const Value& run) const = 0;
};

// What other tools' files do not say about themselves.
struct ForeignSettings {
  std::vector<std::string> classes;
  std::optional<std::string> coordinates;
  TextMap members;
  std::optional<std::string> record_label;
};

// Each describes its samples in the stream. Only a chain that is evaluated gets crowds.
std::unique_ptr<Pack> open_indexed_pack(const std::filesystem::path& index_file, Setup& setup);
std::unique_ptr<Pack> open_web_pack(const std::vector<std::filesystem::path>& files, const ForeignSettings& settings,
                                    Setup& setup);
std::unique_ptr<Pack> open_record_pack(const std::vector<std::filesystem::path>& files, const ForeignSettings& settings,
                                       Setup& setup);

// For `init`: adds the `task` and the `image_side` to a proposal, if the pack's fields call for a task of their own.
void propose_task_of_pack(const std::filesystem::path& index_file, Value& proposal);

// For the work on one sample: a fault in the file costs that sample, not the run.
template <class Body>
auto or_unreadable(const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (error.status() != FLOWRUN_FAILED) throw;
    throw Unreadable(error.what());
  }
}

}  // namespace flowrun::read
