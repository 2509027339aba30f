#include "plugins/read/coco/keypoint_table.hpp"

#include <map>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {

CocoKeypointTable::CocoKeypointTable(const CocoFile& file,
                                     const std::unordered_map<std::string_view, ClassName>& classes) {
  std::map<std::pair<std::string_view, int>, std::size_t> known;  // by name, and by how often a list had it before
  for (std::size_t i = 0; i < file.keypoint_names.size(); ++i) {
    const std::string& id = file.categories[i].id;
    if (!classes.contains(id) || !classes.at(id).number || places_.contains(id)) continue;
    for (std::map<std::string_view, int> uses; const std::string& name : file.keypoint_names[i]) {
      const auto [entry, is_new] = known.emplace(std::pair(std::string_view(name), uses[name]++), known.size());
      if (is_new) written.names.push_back(name);
      places_[id].push_back(entry->second);
    }
  }
  written.count = written.names.size();
}

bool CocoKeypointTable::arrange(std::string_view category, std::vector<Keypoint>& keypoints, const Place& place) {
  if (keypoints.empty()) return true;
  if (written.count == 0) written.count = keypoints.size();
  const auto places = places_.find(category);
  const std::size_t expected = places != places_.end() ? places->second.size() : written.count;
  if (keypoints.size() != expected) {
    place.report("keypoints_miscounted", Action::refused,
                 formatted("an object has {} where {} belong\n  give it x, y and a visibility for each of its "
                           "category's `keypoints`, with 0, 0, 0 for one that is absent",
                           counted(std::ssize(keypoints), "keypoint"), expected));
    return false;
  }
  if (places == places_.end()) return true;
  std::vector<Keypoint> arranged(written.count);
  for (std::size_t i = 0; i < expected; ++i) arranged[places->second[i]] = keypoints[i];
  keypoints = std::move(arranged);
  return true;
}

}  // namespace flowrun::read
