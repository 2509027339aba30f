// What an export says of its model, in either format.
#pragma once

#include <filesystem>
#include <flowrun/value.hpp>
#include <string>
#include <vector>

namespace flowrun::runtime {

// The result of the command, as JSON and for people.
struct Exported {
  Value result;
  std::vector<std::string> lines;
};

// The keys that both formats have. `stored` is the attributes of a snapshot.
Value model_description(const Value& stored);

// A table of texts: the version of the format, and each key of the description as JSON.
Value export_metadata(const Value& description);

// Refuses a name that is taken.
void require_free(const std::filesystem::path& file);

}  // namespace flowrun::runtime
