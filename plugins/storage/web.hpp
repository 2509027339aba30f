// What all that speak HTTP share: the usual variables, those of the Hugging Face hub, and what an answer means.
#pragma once

#include <curl/curl.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace flowrun::web {

using Headers = std::map<std::string, std::string>;  // with names in lower case

// Empty if it is not set.
std::string variable(const char* name);
bool is_on(const char* name);

// The first of these variables that is set, with a ~/ expanded.
std::filesystem::path first_set(std::initializer_list<const char*> names, const std::filesystem::path& otherwise);

// A file of them, or nothing. The library's own lies where it was built, which an installed wheel cannot reach.
std::string certificates();

std::filesystem::path hub_home();
std::string hub_endpoint();  // without a final slash
std::string hub_token();     // empty without one

// Takes it out of the parts of OWNER/NAME@REVISION/FILE. As in the standard client's paths, refs/pr/1 is known to have
// three parts, and a branch's own slashes are written %2F.
std::string take_revision(std::vector<std::string>& parts);

// Faults of the settings, which no pause mends.
bool is_lasting(CURLcode code);
bool status_may_pass(long status);

// In seconds.
std::optional<double> asked_pause(long status, Headers headers);

}  // namespace flowrun::web
