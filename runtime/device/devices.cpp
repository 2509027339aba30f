#include "runtime/device/devices.hpp"

#include <flowrun/device_finder.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/status.hpp"
#include "runtime/device/host_gpus.hpp"

namespace flowrun::runtime {
namespace {

constexpr const char* default_kind = "cuda";

struct Wish {
  std::string kind;
  std::vector<int> numbers;  // none for all
};

bool has_plugin(const Catalog& catalog, const std::string& name) {
  return std::ranges::count(catalog.names(), name) > 0;
}

Wish parse_wish(const std::string& text, Catalog& catalog) {
  const auto reject = [&](const std::string& why) {
    throw Refusal(
        formatted("run.devices is \"{}\"{}\n  expected auto, cpu, cuda, or a list such as cuda:0,cuda:2", text, why));
  };
  Wish wish{text.substr(0, text.find(':'))};
  if (wish.kind != default_kind &&
      !(has_plugin(catalog, wish.kind) && catalog.load(wish.kind).has(FLOWRUN_ACCELERATOR))) {
    reject("");
  }
  if (wish.kind == text) return wish;
  for (std::string item : split(text, ',')) {
    std::erase(item, ' ');
    int number = -1;
    const char* end = item.data() + item.size();
    if (!item.starts_with(wish.kind + ":") ||
        std::from_chars(item.data() + wish.kind.size() + 1, end, number).ptr != end || number < 0) {
      reject("");
    }
    if (std::ranges::count(wish.numbers, number) > 0) reject(", which names one twice");
    wish.numbers.push_back(number);
  }
  return wish;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

// Why no GPU that this process is meant to see can be used, where CUDA cannot even list them.
std::vector<std::string> unlisted_gpus(const std::string& failure, bool has_cuda, bool is_finders) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && hides_every_gpu(visible)) return {};
  static const HostGpus whole = ask_host_for_gpus();  // which can take seconds, and a command loads several graphs
  HostGpus host = whole;
  if (visible != nullptr) host.gpus = visible_gpus(whole.gpus, visible);
  if (is_finders) return host.gpus.empty() ? std::vector<std::string>() : std::vector{failure};
  host.lacks_library = has_cuda && !finds_driver_library();
  return why_unusable(host, failure, has_cuda);
}

// Throws why there is none.
Value found_by(const Plugin& finder, const std::string& kind) {
  if (kind != default_kind) throw Error(formatted("{} reaches only {} devices", finder.name(), default_kind));
  Value found;
  check(static_cast<const flowrun_device_finder*>(finder.functions().ability(FLOWRUN_DEVICE_FINDER))
            ->list(found.receiver()));
  if (found.size() == 0) throw Error(finder.name() + " finds no device");
  return found;
}

// Takes the unusable ones out of the wish, and says what is wrong with each.
std::vector<std::string> drop_unusable(Wish& wish, const Value& found) {
  std::vector<std::string> problems;
  std::vector<int> usable;
  for (const int number : wish.numbers) {
    if (std::size_t(number) >= found.size()) {
      throw Refusal(formatted("run.devices names {0}:{1}, but there {2}\n  they count from {0}:0", wish.kind, number,
                              found.size() == 1 ? "is only one" : formatted("are only {}", found.size())));
    }
    const Value& device = found.items()[std::size_t(number)];
    if (device["unusable"].is_null()) {
      usable.push_back(number);
    } else {
      problems.push_back(formatted("{}:{} [{}] cannot be used: {}", wish.kind, number, device["name"].text(),
                                   device["unusable"].text()));
    }
  }
  wish.numbers = std::move(usable);
  return problems;
}

std::string objection_to(const std::string& setting, const std::string& value, const std::string& why) {
  return formatted("{} is \"{}\", but {}\n  --devices cpu uses the CPU", setting, value, why);
}

}  // namespace

Devices::Devices(const std::string& wanted, std::optional<int> replicas, Catalog& catalog, const Placement& placement,
                 const Plugin* finder)
    : automatic_(wanted == "auto"), processes_(std::size_t(placement.processes.count())) {
  Wish wish = wanted == "cpu" ? Wish{} : parse_wish(automatic_ ? default_kind : wanted, catalog);
  const bool is_list = !wish.numbers.empty();
  Value found = Value::list();
  std::vector<std::string> problems;
  try {
    if (wanted != "cpu") found = finder != nullptr ? found_by(*finder, wish.kind) : find(wish.kind, catalog);
  } catch (const Error& error) {
    if (wish.kind == default_kind) {
      problems = unlisted_gpus(error.what(), has_plugin(catalog, wish.kind), finder != nullptr);
    }
    if (!automatic_) {
      throw Refusal(objection_to("run.devices", wanted, problems.empty() ? error.what() : join(problems, "\n  ")));
    }
    why_cpu_ = first_line(error.what());
  }
  found_ = found.size();
  if (!is_list) {
    wish.numbers.resize(found_);
    std::iota(wish.numbers.begin(), wish.numbers.end(), 0);
  }
  if (found_ > 0) problems = drop_unusable(wish, found);
  if (!problems.empty()) {
    const std::string why = join(problems, "\n  ");
    if (is_list || (!automatic_ && wish.numbers.empty())) throw Refusal(objection_to("run.devices", wanted, why));
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (automatic_ && visible != nullptr) {
      objection_ = objection_to("CUDA_VISIBLE_DEVICES", visible,
                                why + (wish.numbers.empty() ? "" : "\n  --devices cuda trains on the other GPUs"));
    }
    why_cpu_ = "no GPU is usable";
  }

  Value offer = Value::list();
  for (const int number : wish.numbers) offer.append(found.items()[std::size_t(number)]["identity"]);
  std::vector<Offer> offers;
  for (const Value& other : placement.share(Value::table({{"offer", offer}, {"unusable", Value::list(problems)}}))) {
    add_unusable(other["unusable"].texts(), offers.size());
    offers.push_back(other["offer"].texts());
  }
  Value capabilities = Value::list();
  for (const std::size_t index : divide_devices(offers, std::size_t(placement.processes.rank()), replicas)) {
    const int number = wish.numbers[index];
    const Value& device = found.items()[std::size_t(number)];
    own_.push_back(
        {formatted("{}:{}", wish.kind, number), number, std::int32_t(device["type"].integer()), device["name"].text()});
    capabilities.append(device["capability"]);
  }
  if (on_cpu()) return;
  kind_ = wish.kind;
  fits_batch_ = automatic_ && !replicas;
  capabilities_ = placement.share(capabilities);
}

// The processes of one host all say the same.
void Devices::add_unusable(const std::vector<std::string>& problems, std::size_t rank) {
  for (const std::string& problem : problems) {
    if (std::ranges::any_of(unusable_, [&](const std::string& known) { return known.ends_with(problem); })) continue;
    unusable_.push_back(processes_ > 1 ? formatted("at rank {}, {}", rank, problem) : problem);
  }
}

void Devices::fit_to(const BatchShape& batch) {
  if (!fits_batch_) return;
  const Spread spread = widest_spread(batch);
  const std::size_t each = std::max<std::size_t>(1, spread.gpus / processes_);
  if (each >= own_.size()) return;
  const std::size_t all = own_.size() * processes_;
  spare_ = all - each * processes_;
  why_spare_ =
      formatted("auto takes {} of {}: {}\n  a larger batch takes more; --replicas N takes N, and --devices {} all",
                each * processes_, counted(std::int64_t(all), "GPU"), spread.reason, kind_);
  own_.resize(each);
}

std::optional<double> Devices::capability() const {
  std::optional<double> lowest;
  for (const Value& of_process : capabilities_) {
    for (std::size_t i = 0; i < std::min(own_.size(), of_process.size()); ++i) {
      const Value& item = of_process.items()[i];
      if (item.is_number()) lowest = std::min(item.real(), lowest.value_or(item.real()));
    }
  }
  return lowest;
}

void Devices::require_the_named_gpus() const {
  if (!objection_.empty()) throw Refusal(objection_);
}

void Devices::tell() const {
  for (const std::string& problem : unusable_) warn(problem);
  if (spare_ > 0) note(why_spare_);
}

// Throws why there is none, and what to do about it.
Value Devices::find(const std::string& kind, Catalog& catalog) {
  if (!has_plugin(catalog, kind)) {
    throw Error(
        "this build has no CUDA\n  build it with FLOWRUN_CUDA=1 tools/run in a checkout, as docs/gpu.md describes");
  }
  stage_ = create_with_defaults(kind, catalog, findings_);
  Value found;
  check(accelerator().list(stage_->instance(), found.receiver()));
  if (found.size() == 0) throw Error(formatted("the plugin \"{}\" finds no device\n  add one", kind));
  return found;
}

Value Devices::list() const {
  Value result = Value::list();
  for (const Device& device : own_) result.append(Value::table({{"id", device.id}, {"name", device.name}}));
  return result;
}

std::string Devices::text() const {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < own_.size(); ++i) {
    const bool as_the_next = i + 1 < own_.size() && own_[i + 1].name == own_[i].name;
    parts.push_back(as_the_next ? own_[i].id : formatted("{} [{}]", own_[i].id, own_[i].name));
  }
  if (on_cpu()) return automatic_ ? formatted("the CPU (auto: {})", why_cpu_) : "the CPU";
  return formatted("{} ({}{} of {})", join(parts), automatic_ ? "auto: " : "", own_.size(),
                   counted(std::int64_t(found_), "device"));
}

}  // namespace flowrun::runtime
