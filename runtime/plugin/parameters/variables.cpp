#include "runtime/plugin/parameters/variables.hpp"

#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/limits.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/plugin/remote/remote_storage.hpp"

namespace flowrun::runtime {
namespace {

constexpr int max_depth = 16;

}  // namespace

std::string Variables::escaped(std::string text) {
  for (std::size_t at = 0; (at = text.find("${", at)) != std::string::npos; at += 3) text.insert(at, "$");
  return text;
}

Setting& Variables::lookup(const std::string& name, const Origin& origin, int depth) {
  Setting* variable = vars_.find(name);
  if (variable == nullptr) {
    refuse(origin, formatted("there is no variable \"{}\"", name),
           did_you_mean(name, vars_.keys()) + "declare it under [vars], or write $${ for a plain ${");
  }
  if (depth > max_depth) {
    refuse(variable->origin, formatted("the variable \"{}\" is defined by itself", name), "give it a plain value");
  }
  used_.insert(name);
  return *variable;
}

Setting& Variables::follow(Setting& setting) {
  Setting* current = &setting;
  for (int depth = 0; current->is_text(); ++depth) {
    const std::string& text = current->scalar.text();
    if (!text.starts_with("${") || text.find('}') != text.size() - 1) break;
    current = &lookup(text.substr(2, text.size() - 3), current->origin, depth);
  }
  return *current;
}

// `beginning`, unless null, gets the setting that supplies the first characters.
std::string Variables::expand(Setting& setting, int depth, Setting** beginning) {
  if (beginning != nullptr) {
    *beginning = &setting;
  } else {
    used_as_text_.insert(&setting);
  }
  if (!setting.is_text()) return setting.typed.value_or(setting.described());
  const std::string& text = setting.scalar.text();
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    if (text.compare(at, 3, "$${") == 0) {
      result += "${";
      at += 3;
    } else if (text.compare(at, 2, "${") == 0) {
      const std::size_t end = text.find('}', at);
      if (end == std::string::npos) {
        refuse(setting.origin, "a ${ is never closed", "write ${name}, or $${ for a plain ${");
      }
      Setting& variable = lookup(text.substr(at + 2, end - at - 2), setting.origin, depth);
      if (variable.kind != Setting::Kind::scalar) {
        refuse(setting.origin,
               formatted("${{{}}} is {}, and cannot be part of a text", variable.key, variable.described()),
               "use it as the whole value");
      }
      result += expand(variable, depth + 1, at == 0 ? beginning : nullptr);
      if (result.size() > file_limit()) {
        refuse(setting.origin, "the variables make this text too long", "shorten them");
      }
      at = end + 1;
    } else {
      result += text[at++];
    }
  }
  return result;
}

std::string Variables::text(Setting& setting) { return expand(setting, 0, nullptr); }

std::string Variables::peek(Setting& setting) {
  Setting* beginning = nullptr;
  return expand(setting, 0, &beginning);
}

std::string Variables::path(Setting& setting) {
  Setting* beginning = nullptr;
  std::string text = expand(setting, 0, &beginning);
  if (text.empty()) refuse(beginning->origin, "this path is empty", "name a file or folder; \".\" is the present one");
  if (text.starts_with(demo_prefix)) return text;
  try {
    check_url(text);
  } catch (const Refusal& refusal) {
    // The origin of a --set is its text.
    throw Refusal(formatted("{}: {}", beginning->origin.line > 0 ? beginning->origin.text() : "--set", refusal.what()));
  }
  if (storage::is_remote(text)) return storage::normal(text);
  const std::filesystem::path written = expand_home(text);
  const std::filesystem::path& folder = beginning->origin.folder;
  // A pipe has no name but its link.
  const bool is_stream = written == "/dev/stdin" || written.parent_path() == "/dev/fd";
  std::string path = is_stream ? written : storage::resolve(folder / written);
  if (written.is_relative() && !folder.empty()) pins_.push_back({&setting, beginning, path});
  return path;
}

void Variables::warn_of_unused() const {
  const std::vector<std::string> used(used_.begin(), used_.end());
  for (const Setting& variable : vars_.items) {
    if (used_.contains(variable.key)) continue;
    warn(formatted("{}: the variable \"{}\" is never used\n  {}remove it, or use it as ${{{}}}", variable.origin.text(),
                   variable.key, did_you_mean(variable.key, used), variable.key));
  }
}

void Variables::pin_paths() {
  std::set<const Setting*> pinned;
  for (const auto& [site, beginning, path] : pins_) {
    if (&follow(*site) == beginning && !used_as_text_.contains(beginning) &&
        beginning->scalar.text().find("${") == std::string::npos) {
      beginning->scalar = escaped(path);
    } else if (used_as_text_.contains(beginning) || !beginning->is_text()) {
      site->scalar = escaped(path);  // the variable must stay as it is for its other uses
      continue;
    } else if (!pinned.contains(beginning)) {
      beginning->scalar = escaped(beginning->origin.folder.string()) + "/" + beginning->scalar.text();
    }
    pinned.insert(beginning);
  }
  pins_.clear();
}

}  // namespace flowrun::runtime
