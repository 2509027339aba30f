// What is made from the user's data once, and kept in the cache folder.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace flowrun {

// A folder below `home` that `make` has filled, now or earlier. `stamp` changes with the data, and `recipe` holds all
// else that the result depends on. Of processes that start together one makes it, and it replaces all in `home` that
// has another stamp.
std::filesystem::path made_once(const std::filesystem::path& home, const std::string& stamp, const std::string& recipe,
                                const std::function<void(const std::filesystem::path&)>& make);

}  // namespace flowrun
