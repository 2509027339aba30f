#include "runtime/commands/export/safetensors_export.hpp"

#include <flowrun/contracts/stream.hpp>
#include <map>

#include "formats/bytes.hpp"
#include "formats/formatted.hpp"
#include "formats/new_files.hpp"
#include "formats/safetensors.hpp"
#include "formats/text.hpp"
#include "runtime/plugin/parameters/setting.hpp"
#include "runtime/setup/attachments.hpp"
#include "runtime/setup/streams.hpp"

namespace flowrun::runtime {
namespace {

Value stored_preprocessing(const Value& stored, const std::string& chain) {
  const Value& validations = stored["layout"]["validations"];
  if (chain.empty() && validations.size() == 0) return {};
  const std::string name = chain.empty() ? validations.keys()[0] : chain;
  if (!stored["preprocessing"].contains(name)) {
    refuse({"--chain " + chain, 0, {}}, "the run has no such chain", "it has: " + join(stored["preprocessing"].keys()));
  }
  return stored["preprocessing"][name];
}

}  // namespace

Exported export_safetensors(const Record& snapshot, const std::string& chain, const std::filesystem::path& file) {
  namespace fs = std::filesystem;
  const Value& stream = snapshot.attributes["stream"];
  std::vector<NamedTensor> tensors;
  std::map<fs::path, std::string_view> attachments;
  constexpr std::string_view group = "model/";
  const std::string wrapper = get_key(stream, &contract::Stream::wrapper);
  for (const StoredField& field : snapshot.fields()) {
    if (field.name.starts_with(group)) {
      const std::string name = field.name.substr(group.size());
      tensors.push_back({name.starts_with(wrapper) ? name.substr(wrapper.size()) : name, field.tensor()});
    }
    if (field.name.starts_with(attachment_group) &&
        !stream["programs"].contains(field.name.substr(attachment_group.size()))) {
      attachments[fs::path(file).replace_extension(field.name.substr(attachment_group.size()))] =
          characters(field.tensor().bytes());
    }
  }
  require_free(file);
  for (const auto& [path, contents] : attachments) require_free(path);
  Value description = model_description(snapshot.attributes);
  description.entry("preprocessing") = stored_preprocessing(snapshot.attributes, chain);
  const Value& own = stream[&contract::Stream::model_normalization];
  description.entry("normalization") = own.is_null() ? normalization_of(stream) : own;
  description.entry("vocabularies") = stream["vocabularies"];
  Value metadata = export_metadata(description);
  metadata.entry("format") = "pt";
  if (file.has_parent_path()) fs::create_directories(file.parent_path());
  // The weights come last, so that they are never there without their vocabularies.
  NewFiles files;
  for (const auto& [path, contents] : attachments) files.write(path, contents);
  files.write_with(file, [&](const fs::path& partial) { write_safetensors(partial, tensors, metadata); });
  files.keep();

  Exported exported{description,
                    {formatted("wrote the {} of step {} to {}", counted(std::ssize(tensors), "tensor"),
                               with_commas(description["step"].integer()), file.string())}};
  exported.result.entry("file") = file.string();
  for (const auto& [path, contents] : attachments) {
    exported.result.entry("attachments").append(path.string());
    exported.lines.push_back("wrote " + path.string());
  }
  return exported;
}

}  // namespace flowrun::runtime
