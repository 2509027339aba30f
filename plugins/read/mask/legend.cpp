#include "plugins/read/mask/legend.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/mask/class_file.hpp"
#include "plugins/read/mask/conventions.hpp"
#include "plugins/read/split_names.hpp"

namespace flowrun::read {
namespace {

std::vector<Level> given_levels(const std::vector<int>& greys, const std::vector<Color>& colors) {
  std::vector<Level> levels(greys.begin(), greys.end());
  for (const Color& color : colors) {
    const auto channel = [&](std::size_t i) { return unsigned(std::lround(color.rgb[i])); };
    levels.push_back(level_of(channel(0), channel(1), channel(2)));
  }
  return levels;
}

std::vector<Level> levels_of(const FoundLevels& found) {
  std::vector<Level> levels;
  for (const auto& [level, file] : found) levels.push_back(level);
  return levels;
}

std::string some_of(const FoundLevels& found, const Legend& legend) {
  std::vector<std::string> texts;
  for (const auto& [level, file] : found) texts.push_back(legend.spelt(level));
  return join_some(texts, 8);
}

bool covers(const std::vector<Level>& levels, const FoundLevels& found) {
  return std::ranges::all_of(found, [&](const auto& entry) { return std::ranges::count(levels, entry.first) > 0; });
}

void refuse_blended(std::span<const MaskSample> samples) {
  const auto blended = std::ranges::find_if(samples, &MaskSample::is_blended);
  if (blended == samples.end()) return;
  throw Refusal(formatted(
      "{} has {} levels, most of them only in specks and thin lines, so it was antialiased, resized smoothly or once a "
      "JPEG\n  for black and white masks, set threshold = 128; otherwise export them again without smoothing, or list "
      "the real `levels` and set other_levels = \"ignore\"",
      blended->mask, blended->levels.size()));
}

// Whether the highest level of 8 or 16 bits is a class. Throws unless the files make it plain.
void settle_top_level(const FoundLevels& found, const std::optional<ClassFile>& file, Legend& legend) {
  const Level top = found.empty() ? 0 : found.rbegin()->first;
  if (top != 255 && top != 65535) return;
  std::string reason = are_evenly_spaced(found, top) ? "the masks' levels are " + some_of(found, legend) : "";
  for (std::size_t i = 0; file && i < file->levels.size(); ++i) {
    const bool is_void = has_word(file->names[i], {"ignore", "ignored", "void", "unlabeled", "unlabelled", "unknown"});
    if (file->levels[i] == top) reason = is_void ? "" : file->path + " names it";
  }
  if (reason.empty()) {
    throw Refusal(
        formatted("the masks have the levels {0}, and {1} could be a class or mark pixels to ignore, as in "
                  "{2}\n  set ignore = [{1}] to ignore them, or ignore = [] to make them a class",
                  some_of(found, legend), top, found.rbegin()->second));
  }
  legend.notes.push_back(
      formatted("{0} is a class, since {1}; ignore = [{0}] would leave its pixels out", top, reason));
}

// Names without levels stand for 0, 1, 2 and so on, or else for as many grey levels as the masks have. Empty if
// neither fits.
std::vector<Level> levels_for(const std::vector<std::string>& names, const FoundLevels& found) {
  std::vector<Level> levels(names.size());
  std::iota(levels.begin(), levels.end(), 0);
  if (covers(levels, found)) return levels;
  return found.size() == names.size() && !is_color(found.rbegin()->first) ? levels_of(found) : std::vector<Level>();
}

void take_found_levels(const FoundLevels& found, Legend& legend) {
  constexpr std::size_t most = 1000;
  legend.names.clear();
  legend.levels = levels_of(found);
  if (found.size() > most) {
    throw Refusal(
        formatted("the masks have {} levels, so they may number objects, or be no masks\n  if those are "
                  "classes, list them in `levels` or `colors`",
                  with_commas(std::ssize(found))));
  }
  if (found.size() < 2) {
    throw Refusal(formatted("the masks have {}, so there is nothing to tell apart\n  check `masks` and `ignore`",
                            found.empty() ? "no level" : "only the level " + some_of(found, legend)));
  }
}

// The last line may be a spreadsheet's sum. On receipts, "total" is a class, which the masks then show.
void drop_totals(ClassFile& file, std::span<const MaskSample> samples) {
  if (file.levels.empty()) return;
  const std::string name = lower(file.names.back());
  if (name != "total" && name != "totals" && name != "grand total" && name != "sum") return;
  const Level level = file.levels.back();
  const bool is_its_own = std::ranges::count(file.levels, level) == 1;
  const bool is_painted = levels_in(samples, true).contains(level) || levels_in(samples, false).contains(level);
  if (is_its_own && is_painted) return;
  file.names.pop_back();
  file.levels.pop_back();
}

void find_levels(const LegendKeys& keys, std::span<const MaskSample> samples,
                 std::span<const std::filesystem::path> folders, Legend& legend) {
  refuse_blended(samples);
  std::optional<ClassFile> file = keys.classes.empty() ? ClassFile::find(folders) : std::nullopt;
  if (file) drop_totals(*file, samples);
  if (keys.palette == "auto" && file && file->has_colors) {
    FoundLevels colors = levels_in(samples, true);
    colors.erase(voc_outline(samples, true).value_or(0));
    legend.by_color = legend.by_color || covers(file->levels, colors);
  }
  FoundLevels found = levels_in(samples, legend.by_color);
  if (!keys.ignore && keys.ignore_colors.empty()) {
    const std::optional<Level> outline = voc_outline(samples, legend.by_color);
    if (outline && (!file || std::ranges::count(file->levels, *outline) == 0)) {
      legend.ignored = {*outline};
      legend.notes.push_back(
          formatted("{} is ignored, since the masks have the colours of Pascal VOC, where it marks "
                    "outlines; ignore = [] would make it a class",
                    legend.spelt(*outline)));
    } else {
      settle_top_level(found, file, legend);
    }
  }
  for (const Level level : legend.ignored) found.erase(level);

  if (keys.classes.empty()) legend.names = file ? file->names : voc_classes(samples);
  legend.levels = file && !file->levels.empty() ? file->levels : levels_for(legend.names, found);
  if (!legend.levels.empty() && covers(legend.levels, found)) {
    if (file) legend.notes.push_back(formatted("{} names the classes", file->path));
    return;
  }
  if (!keys.classes.empty()) {
    throw Refusal(
        formatted("`classes` has {}, and the masks have the levels {}\n  give each name its level in "
                  "`levels`, or its colour in `colors`",
                  counted(std::ssize(keys.classes), "name"), some_of(found, legend)));
  }
  take_found_levels(found, legend);
  legend.notes.push_back(formatted("the classes are called after their levels{}; `classes` gives them names",
                                   file ? formatted(", since {} does not fit them", file->path) : ""));
}

}  // namespace

void LegendKeys::add_to(Schema& schema) {
  schema.param(
      "classes", classes,
      "A name for each level; equal names are one class. If empty, they come from a file such as labelmap.txt, "
      "or are the levels.");
  schema.param("levels", levels, "The grey level or palette index of each class. If empty, those of all splits' masks.")
      .between(0, 65535);
  schema.param("colors", colors, "In place of `levels`: the colour of each class.").between(0, 255);
  schema
      .param(
          "ignore", ignore,
          "The levels whose pixels are neither trained on nor scored. If not set, the masks must show whether 255 is "
          "one.")
      .between(0, 65535);
  schema.param("ignore_colors", ignore_colors, "The same for colours.").between(0, 255);
  schema
      .param("palette", palette,
             "Whether the level of a PNG with a palette is its index or its colour. `auto` takes the index unless the "
             "files differ in it.")
      .one_of({"auto", "index", "color"});
}

Legend::Legend(const LegendKeys& keys, std::span<const MaskSample> samples,
               std::span<const std::filesystem::path> folders)
    : levels(given_levels(keys.levels, keys.colors)),
      names(keys.classes),
      ignored(given_levels(keys.ignore.value_or(std::vector<int>()), keys.ignore_colors)),
      by_color(keys.palette == "color") {
  if (!keys.levels.empty() && !keys.colors.empty()) throw Refusal("it has both `levels` and `colors`\n  remove one");
  if (keys.palette == "auto") {
    const bool could_match = keys.levels.empty() || std::ranges::none_of(levels_of(levels_in(samples, true)), is_color);
    by_color = !keys.colors.empty() || !keys.ignore_colors.empty() || (could_match && palettes_go_by_color(samples));
  }
  if (!keys.lists_levels()) find_levels(keys, samples, folders, *this);
  if (names.empty()) {
    for (const Level level : levels) {
      const auto [red, green, blue] = rgb_of(level);
      names.push_back(is_colored() ? formatted("#{:02x}{:02x}{:02x}", red, green, blue) : std::to_string(level));
    }
  }
  if (names.size() != levels.size()) {
    throw Refusal(formatted("`classes` has {} for {}\n  give each level a name; several may have the same",
                            counted(std::ssize(names), "name"), counted(std::ssize(levels), "level")));
  }
  for (std::size_t i = levels.size(); i-- > 0;) {
    if (std::ranges::count(ignored, levels[i]) == 0) continue;
    levels.erase(levels.begin() + std::ptrdiff_t(i));
    names.erase(names.begin() + std::ptrdiff_t(i));
  }
  for (std::set<Level> seen; const Level level : levels) {
    if (seen.insert(level).second) continue;
    throw Refusal(
        formatted("two classes have the level {}\n  give each its own in `levels` or `colors`", spelt(level)));
  }
}

bool Legend::is_colored() const { return std::ranges::any_of(levels, is_color); }

Value Legend::written(Level level) const { return is_colored() ? Value::list(rgb_of(level)) : Value(level); }

std::string Legend::spelt(Level level) const {
  const auto [red, green, blue] = rgb_of(level);
  return is_color(level) || is_colored() ? formatted("[{}, {}, {}]", red, green, blue) : std::to_string(level);
}

}  // namespace flowrun::read
