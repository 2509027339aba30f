#include "runtime/commands/export/description.hpp"

#include <flowrun/contracts/snapshot.hpp>

#include "formats/formatted.hpp"
#include "formats/json.hpp"

namespace flowrun::runtime {

Value model_description(const Value& stored) {
  const Value& stream = stored[&contract::Snapshot::stream];
  return Value::table({{"task", stream["task"]},
                       {"model", stored["layout"]["model"]},
                       {"architecture", stream["architecture"]},
                       {"classes", stream["classes"]},
                       {"targets", stream["fields"]["targets"]["names"]},
                       {"step", stored[&contract::Snapshot::report]["step"]}});
}

Value export_metadata(const Value& description) {
  Value metadata = Value::table({{"flowrun_format", "1"}});
  for (const std::string& key : description.keys()) metadata.entry(key) = to_json(description[key]);
  return metadata;
}

void require_free(const std::filesystem::path& file) {
  if (std::filesystem::exists(std::filesystem::symlink_status(file))) {
    throw Refusal(formatted("{} is there already\n  name a new file with --out", file.string()));
  }
}

}  // namespace flowrun::runtime
