#include "formats/pack_sample.hpp"

#include <algorithm>

#include "formats/bytes.hpp"
#include "formats/formatted.hpp"
#include "formats/gzip.hpp"
#include "formats/json.hpp"
#include "formats/npy.hpp"
#include "formats/tar.hpp"

namespace flowrun {
namespace {

// Other tools choose their decoder by it.
const char* extension_of(std::string_view file) {
  if (file.starts_with("\xFF\xD8\xFF")) return "jpg";
  if (file.starts_with("\x89PNG")) return "png";
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP") return "webp";
  if (file.starts_with("BM")) return "bmp";
  if (file.starts_with("II*") || file.starts_with(std::string_view("MM\0*", 4))) return "tiff";
  return "bin";
}

// WebDataset ignores case, and a name from a plugin must not become a path when the archive is unpacked.
std::string safe_name(const std::string& name, std::size_t position) {
  const bool plain = !name.empty() && name.size() <= 64 &&
                     name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  return plain ? name : formatted("field-{}", position);
}

bool is_file(const Field& field) {
  return field.meaning == Meaning::encoded && field.dtype == DType::of<std::uint8_t>() && field.shape.rank() == 1;
}

Meaning meaning_called(const std::string& name) {
  const std::optional<Meaning> found = find_meaning(name);
  if (!found) {
    throw Refusal(formatted("the pack has a field of the unknown meaning \"{}\"\n  upgrade flowrun", name));
  }
  return *found;
}

std::string description_alone(std::int64_t number, const Value& description) {
  std::string member;
  append_tar_member(member, pack_member_stem(number) + ".json", pack_group, to_json(description));
  return member;
}

}  // namespace

std::string pack_member_stem(std::int64_t number) { return formatted("{:09}", number); }

void check_fits_json(const Value& value, std::string_view what) {
  if (from_json(to_json(value)) == value) return;
  throw Refusal(formatted(
      "a pack cannot hold {}, for a number that is not finite or text that is not UTF-8\n  put such values in a field",
      what));
}

std::string pack_sample(std::int64_t number, const std::string& key, const Value& attributes,
                        std::span<const Field> fields) {
  check_fits_json(attributes, "the attributes");
  std::string members;
  const auto add = [&, stem = pack_member_stem(number) + "."](const std::string& suffix, std::string_view contents) {
    append_tar_member(members, stem + suffix, pack_group, contents);
  };
  Value meanings = Value::table();
  std::size_t size = 4 * tar_block;
  for (const Field& field : fields) {
    meanings.entry(field.name) = name_of(field.meaning);
    size += (is_packed_with_gzip(field.meaning) ? 0 : field.bytes().size()) + 3 * tar_block;
  }
  members.reserve(size);
  add("json", to_json(Value::table({{"key", key}, {"fields", meanings}, {"attributes", attributes}})));
  for (const Field& field : fields) {
    const std::string name = safe_name(field.name, std::size_t(&field - fields.data()));
    if (is_file(field)) {
      const std::string_view file = characters(field.bytes());
      add((name == "encoded" ? "" : name + ".") + extension_of(file), file);
    } else if (const std::string array = to_npy(field);
               is_packed_with_gzip(field.meaning) && array.size() <= UINT32_MAX) {
      add(name + ".npy.gz", to_gzip(array));
    } else {
      add(name + ".npy", array);
    }
  }
  const auto labels = std::ranges::find(fields, Meaning::labels, &Field::meaning);
  if (labels != fields.end() && labels->shape.rank() == 0) {
    add("cls", std::to_string(labels->values<const std::int64_t>()[0]));
  }
  return members;
}

std::string pack_unreadable_sample(std::int64_t number, const std::string& key, const std::string& problem) {
  return description_alone(number, Value::table({{"key", key}, {"unreadable", problem}}));
}

std::string pack_dropped_sample(std::int64_t number, const std::string& key) {
  return description_alone(number, Value::table({{"key", key}, {"dropped", true}}));
}

void unpack_sample(FileWindow& window, std::uint64_t offset, Sample& sample) {
  TarReader archive(window, offset);
  const auto next_member = [&] {
    std::optional<TarMember> member = archive.next();
    if (!member) throw Error("the packed sample lacks a member");
    return std::move(*member);
  };
  const Value description = from_json(window.at(next_member().contents));
  if (description.contains("unreadable")) throw Unreadable(description["unreadable"].text());
  if (description["dropped"].flag()) throw Error("dropped", FLOWRUN_DROPPED);
  const Value& meanings = description["fields"];
  for (const std::string& name : meanings.keys()) {
    const Meaning meaning = meaning_called(meanings[name].text());
    const TarMember member = next_member();
    const std::string_view contents = window.at(member.contents);
    if (const bool is_compressed = member.name.ends_with(".npy.gz"); is_compressed || member.name.ends_with(".npy")) {
      const std::string expanded = is_compressed ? from_gzip(contents) : "";
      const NpyArray array(is_compressed ? std::string_view(expanded) : contents);
      array.copy_to(sample.add(name, meaning, array.dtype(), array.shape()));
    } else {
      const Field field = sample.add(name, meaning, DType::of<std::uint8_t>(), {std::ssize(contents)});
      std::ranges::copy(contents, static_cast<char*>(field.data));
    }
  }
  const Value& attributes = description["attributes"];
  for (const std::string& name : attributes.keys()) sample.set_attribute(name, attributes[name]);
}

}  // namespace flowrun
