#include "plugins/read/pack/web_bindings.hpp"

#include <algorithm>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

bool is_image(const std::string& extension) {
  return std::set<std::string_view>{"jpg", "jpeg", "jfif", "png", "webp", "bmp",
                                    "tif", "tiff", "ppm",  "pgm", "img",  "image"}
      .contains(extension);
}

// The field's name decides its meaning.
Binding make_binding(const std::string& field, const std::string& source, const WebSamples& samples) {
  const std::size_t colon = source.find(':');
  Binding binding{.field = field, .suffix = lower(source.substr(0, colon))};
  if (binding.suffix.starts_with('.')) binding.suffix.erase(0, 1);
  const auto found = samples.suffixes.find(binding.suffix);
  if (found == samples.suffixes.end()) {
    std::vector<std::string> known;
    for (const auto& [name, suffix] : samples.suffixes) {
      if (known.size() < 20) known.push_back(name);
    }
    throw Refusal(formatted("members.{} is \"{}\", but no sample has such a member\n  {}they have: {}", field, source,
                            did_you_mean(binding.suffix, known), join(known)));
  }
  binding.suffixes = {found->second.number};
  if (colon != std::string::npos) binding.json_key = source.substr(colon + 1);

  if (field == "encoded") {
    binding.form = Binding::Form::image;
    binding.meaning = Meaning::encoded;
  } else if (field == "labels" || field == "boxes" || field == "difficult") {
    binding.form = Binding::Form::annotation;
  } else if (!binding.json_key && !binding.is_of_type("npy")) {
    binding.form = Binding::Form::attribute;
  }
  if (binding.form == Binding::Form::attribute && is_image(binding.suffix.substr(binding.suffix.rfind('.') + 1))) {
    throw Refusal(formatted("members.{} names an image, and only one is decoded\n  call that one `encoded`", field));
  }
  for (const Meaning meaning : {Meaning::image, Meaning::points, Meaning::mask, Meaning::tokens}) {
    if (field == name_of(meaning)) binding.meaning = meaning;
  }
  return binding;
}

// Plain suffixes such as "jpg" come before those such as "left.jpg".
std::optional<Binding> default_image(const WebSamples& samples) {
  std::vector<std::string> plain;
  std::vector<std::string> named;
  for (const auto& [name, suffix] : samples.suffixes) {
    if (is_image(name.substr(name.rfind('.') + 1))) (is_image(name) ? plain : named).push_back(name);
  }
  if (plain.empty() && named.size() > 1) {
    throw Refusal(formatted(
        "the samples have images called \"{0}\" and \"{1}\", as {2}\n  choose one, as in members = {{ encoded = "
        "\"{0}\" }}; a key ends at its first dot, so file names may need their other dots removed",
        named[0], named[1], samples.suffixes.at(named[0]).example));
  }
  const std::vector<std::string>& chosen = plain.empty() ? named : plain;
  if (chosen.empty()) return std::nullopt;
  Binding binding = make_binding("encoded", chosen[0], samples);
  for (const std::string& name : std::span(chosen).subspan(1)) {
    binding.suffixes.push_back(samples.suffixes.at(name).number);
    binding.suffix += " or " + name;
  }
  return binding;
}

// Beside an image, a crop or a flip must not leave these behind. They are the names that other readers give them.
void tie_to_image(std::vector<Binding>& bindings) {
  const auto is_picture = [](const Binding& it) { return it.field == "encoded" || it.field == "image"; };
  if (std::ranges::none_of(bindings, is_picture)) return;
  for (Binding& binding : bindings) {
    if (binding.form == Binding::Form::attribute) continue;
    if (binding.field == "masks") binding.meaning = Meaning::mask;
    if (binding.field != "keypoints") continue;
    throw Refusal(
        formatted("nothing says what the numbers of `keypoints` mean, so they would not move with the image\n"
                  "  for pairs of x and y in pixels, write members = {{ points = \"{}{}\" }}; under any other name "
                  "they stay as they are",
                  binding.suffix, binding.json_key ? ":" + *binding.json_key : ""));
  }
}

}  // namespace

std::vector<Binding> bind_members(const WebSamples& samples, const TextMap& members, const Node& node) {
  std::vector<Binding> bindings;
  std::set<std::string> named;
  std::set<std::size_t> used;
  const auto add = [&](Binding binding) {
    named.insert(binding.field);
    used.insert(binding.suffixes.begin(), binding.suffixes.end());
    bindings.push_back(std::move(binding));
  };
  for (const auto& [field, source] : members) {
    named.insert(field);
    if (!source.empty()) add(make_binding(field, source, samples));
  }
  if (std::optional<Binding> image = named.contains("encoded") ? std::nullopt : default_image(samples)) add(*image);
  // labels.npy comes before cls, since it is the one that goes with boxes.
  for (const auto& [name, suffix] : samples.suffixes) {
    if (name != "npy" && !name.ends_with(".npy")) continue;
    const std::string field = name.substr(0, name.rfind('.'));
    if (!named.contains(field) && !used.contains(suffix.number)) add(make_binding(field, name, samples));
  }
  if (const auto cls = samples.suffixes.find("cls");
      cls != samples.suffixes.end() && !named.contains("labels") && !used.contains(cls->second.number)) {
    add(make_binding("labels", "cls", samples));
  }
  for (const auto& [name, suffix] : samples.suffixes) {
    if (used.contains(suffix.number)) continue;
    node.report(
        {"members_unread", Action::noted, suffix.example, 0,
         formatted("`members` could name \"{}\", of which it leaves {} unread", name, with_commas(suffix.members))});
  }
  tie_to_image(bindings);
  const bool has_boxes = std::ranges::count(bindings, "boxes", &Binding::field) > 0;
  for (Binding& binding : bindings) {
    const bool is_per_box = binding.field == "crowd" || binding.field == "iscrowd" || binding.field == "area";
    if (has_boxes && is_per_box) binding.form = Binding::Form::annotation;
  }
  return bindings;
}

}  // namespace flowrun::read
