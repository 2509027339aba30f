#include "runtime/commands/export/onnx_check.hpp"

#include "formats/formatted.hpp"
#include "formats/python_process.hpp"
#include "runtime/base/locations.hpp"

namespace flowrun::runtime {
namespace {

Value unchecked_without_runtime() {
  return Value::table({{"checked", false},
                       {"message",
                        "there is no Python with ONNX Runtime\n  pip install onnxruntime, or set FLOWRUN_PYTHON to a "
                        "Python that has it"}});
}

[[noreturn]] void fail_check(const std::string& reason) {
  throw Error(formatted(
      "the export has failed its check, so no file is written: {}\n  export the weights with --out FILE.safetensors",
      reason));
}

}  // namespace

Value check_onnx(const std::filesystem::path& model, const std::vector<NamedTensor>& samples, int threads) {
  std::optional<PythonProcess> python;
  try {
    python.emplace(start_python(install_prefix(), "_onnx_check", {}));
  } catch (const Refusal& refusal) {
    return Value::table(
        {{"checked", false}, {"message", std::string("it ") + refusal.what() + ", and with onnxruntime"}});
  }
  const Channel& channel = python->channel;
  Value request = Value::table({{"model", model.string()}, {"threads", threads}});
  std::vector<std::byte> values;
  for (const auto& [name, tensor] : samples) {
    if (tensor.dtype != DType::of<float>()) continue;
    request.entry("shapes").entry(name) = Value::list(tensor.shape);
    std::ranges::copy(tensor.bytes(), std::back_inserter(values));
  }
  channel.write(values);
  channel.send(request);
  const bool has_runtime = channel.receive().has_value();
  const std::optional<Value> verdict = channel.receive();
  const int status = reap_python(python->id);
  if (!has_runtime) return unchecked_without_runtime();
  if (!verdict) fail_check("ONNX Runtime " + manner_of_death(status));
  if ((*verdict)["failed"].flag()) fail_check((*verdict)["message"].text());
  return *verdict;
}

}  // namespace flowrun::runtime
