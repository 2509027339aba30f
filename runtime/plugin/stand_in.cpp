#include "runtime/plugin/stand_in.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/base/status.hpp"
#include "runtime/plugin/external_libraries.hpp"

namespace flowrun::runtime {
namespace {

struct StandIn {
  std::string name;
  std::string refusal;
  std::vector<std::string> abilities;
  Value schema;
  flowrun_plugin functions{};
};

// A plugin's functions take no context, so each place has functions of its own.
constexpr std::size_t most_stand_ins = 16;

StandIn& stand_in_at(std::size_t place) {
  static auto* const all = new std::array<StandIn, most_stand_ins>;  // plugins are never unloaded
  return all->at(place);
}

template <std::size_t Place>
constexpr flowrun_plugin stand_in_functions{
    .size = sizeof(flowrun_plugin),
    .abi_version = FLOWRUN_ABI_VERSION,
    .describe = [](flowrun_receiver schema) { return guard([&] { stand_in_at(Place).schema.send(schema); }); },
    .ability = [](const char* id) -> const void* {
      static constexpr std::size_t empty_table = 0;
      return std::ranges::count(stand_in_at(Place).abilities, id) > 0 ? &empty_table : nullptr;
    },
    .create = [](flowrun_node*, const flowrun_value*,
                 void**) { return fail(FLOWRUN_REFUSED, stand_in_at(Place).refusal.c_str()); },
    .destroy = [](void*) {}};

template <std::size_t... Places>
flowrun_plugin functions_at(std::size_t place, std::index_sequence<Places...> /*all*/) {
  return std::array{stand_in_functions<Places>...}.at(place);
}

}  // namespace

const flowrun_plugin* stand_in_for(const std::filesystem::path& plugin) {
  // tools/bundling/make_wheel.py writes it.
  static const Value external = [] {
    const std::filesystem::path file = install_prefix() / "share/flowrun/external.json";
    return std::filesystem::exists(file) ? from_json(read_file(file)) : Value();
  }();
  if (external.is_null()) return nullptr;
  const std::string refusal = load_external_libraries(plugin, external["torch"].text());
  if (refusal.empty()) return nullptr;

  const std::string name = plugin.stem();
  const std::vector<std::string> names = external["stages"].keys();
  const auto place = std::size_t(std::ranges::find(names, name) - names.begin());
  if (place == names.size() || !std::filesystem::equivalent(plugin.parent_path(), builtin_plugin_folder())) {
    throw Error(refusal);
  }
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  StandIn& stand_in = stand_in_at(place);
  if (stand_in.name.empty()) {
    const Value& recorded = external["stages"][name];
    stand_in = {name, refusal, recorded["abilities"].texts(), recorded["schema"],
                functions_at(place, std::make_index_sequence<most_stand_ins>())};
    stand_in.abilities.emplace_back(stand_in_ability);
    stand_in.functions.name = stand_in.name.c_str();
  }
  return &stand_in.functions;
}

}  // namespace flowrun::runtime
