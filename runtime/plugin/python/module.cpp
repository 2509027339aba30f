#include "runtime/plugin/python/module.hpp"

#include <algorithm>

#include "formats/files.hpp"
#include "formats/text.hpp"
#include "runtime/plugin/python/worker.hpp"

namespace flowrun::runtime {

bool is_python_stage(const std::filesystem::path& file) {
  constexpr std::uint64_t longest = 1U << 22U;
  if (!storage::is_file(file)) return false;
  const std::string source = read_start(file, longest);
  const auto is_mark = [](std::string_view line) {
    const std::string_view decorator = trim(line.substr(0, line.find('(')));
    return line.starts_with('@') && (decorator == "@stage" || decorator.ends_with(".stage"));
  };
  return source.find("flowrun") != std::string::npos && std::ranges::any_of(split(source, '\n'), is_mark);
}

PythonModule::PythonModule(const std::string& name, const std::filesystem::path& file)
    : worker_(Worker::spawn()),
      description_(worker_->call("load", Value::table({{"name", name}, {"file", file.string()}}))) {}

bool PythonModule::has(const std::string& ability) const {
  return std::ranges::count(description_["abilities"].items(), Value(ability)) > 0;
}

std::shared_ptr<Worker> PythonModule::fork() const { return worker_->fork(); }

void PythonModule::stop_workers() const noexcept { worker_->finish(0); }

}  // namespace flowrun::runtime
