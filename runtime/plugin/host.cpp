#include "runtime/plugin/host.hpp"

#include <algorithm>
#include <flowrun/contracts/snapshot.hpp>
#include <mutex>

#include "formats/formatted.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/status.hpp"
#include "runtime/plugin/stage.hpp"
#include "runtime/plugin/storage_table.hpp"
#include "runtime/sample/batch_images.hpp"
#include "runtime/sample/edits.hpp"
#include "runtime/sample/paste.hpp"

namespace flowrun::runtime {
namespace {

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

void show(const StoredField& stored, void* data, flowrun_field* field) {
  field->name = stored.name.c_str();
  field->meaning = std::int32_t(stored.meaning);
  field->tensor = {data,
                   FLOWRUN_DEVICE_CPU,
                   0,
                   std::int32_t(stored.shape.rank()),
                   {stored.dtype.code, stored.dtype.bits, 1},
                   stored.shape.begin(),
                   nullptr,
                   0};
}

Color color_at(const float* levels) { return {{levels[0], levels[1], levels[2]}}; }

void add_node_functions(flowrun_host& host) {
  host.report = [](flowrun_node* node, const flowrun_finding* finding) {
    return guard([&] {
      if (node == nullptr) return;  // as for a reader's look into a split that is not its own
      const Stage& stage = *static_cast<Stage*>(node);
      const Finding own{text_or_empty(finding->kind),    Action(finding->action),
                        text_or_empty(finding->file),    finding->line,
                        text_or_empty(finding->message), finding->more};
      if (stage.findings().add(own, stage.warns_of_findings) && stage.warns_of_findings) {
        warn(with_name_on_one_line((own.file.empty() ? stage.load.name : own.file) + ": " + own.message, own.file));
      }
    });
  };
  host.processes = [](flowrun_node* node, const flowrun_processes** table, void** instance) {
    *table = static_cast<Stage*>(node)->processes().table();
    *instance = static_cast<Stage*>(node)->processes().instance();
  };
  host.claim_memory = [](flowrun_node* node, std::size_t bytes) -> std::int32_t {
    return static_cast<Stage*>(node)->claim_memory(bytes) ? 1 : 0;
  };
  host.child = [](flowrun_node* node, const char* parameter, const void** ability, void** instance) {
    return guard([&] {
      const auto& children = static_cast<Stage*>(node)->children();
      const auto child = children.find(parameter);
      if (child == children.end()) throw Error(formatted("there is no plugin under `{}`", parameter));
      *ability = child->second.stage->ability(child->second.ability.c_str(), sizeof(std::size_t));
      *instance = child->second.stage->instance();
    });
  };
}

void add_sample_functions(flowrun_host& host) {
  host.create_sample = [](flowrun_sample** sample) { return guard([&] { *sample = new Record(); }); };
  host.destroy_sample = [](flowrun_sample* sample) { delete static_cast<Record*>(sample); };
  host.copy_sample = [](const flowrun_sample* sample, flowrun_sample** copy) {
    return guard([&] { *copy = new Record(Record::from(sample)); });
  };
  host.batch_key = [](const flowrun_sample* sample) { return Record::from(sample).batch_key; };
  host.key = [](const flowrun_sample* sample) { return Record::from(sample).key.c_str(); };
  host.file = [](const flowrun_sample* sample) { return Record::from(sample).file.c_str(); };
  host.identify = [](flowrun_sample* sample, const char* key, const char* file) {
    return guard([&] {
      Record::from(sample).key = text_or_empty(key);
      Record::from(sample).file = text_or_empty(file);
    });
  };
  host.attributes = [](const flowrun_sample* sample, flowrun_receiver table) {
    return guard([&] { Record::from(sample).attributes.send(table); });
  };
  host.set_attribute = [](flowrun_sample* sample, const char* name, const flowrun_value* value) {
    return guard([&] { Record::from(sample).attributes.entry(name) = Value(*value); });
  };
}

void add_field_functions(flowrun_host& host) {
  host.field_count = [](const flowrun_sample* sample) { return Record::from(sample).fields().size(); };
  host.describe_field = [](const flowrun_sample* sample, std::size_t index, flowrun_field* field) {
    const std::span<const StoredField> fields = Record::from(sample).fields();
    if (index >= fields.size()) return fail(FLOWRUN_FAILED, "the sample has fewer fields than that");
    show(fields[index], nullptr, field);
    return flowrun_status{FLOWRUN_OK};
  };
  host.open_field = [](flowrun_sample* sample, const char* name, std::int32_t writable, flowrun_field* field) {
    return guard([&] {
      const StoredField& stored = Record::from(sample).open(name, writable != 0);
      show(stored, stored.buffer.get(), field);
    });
  };
  host.lend_field = [](flowrun_sample* sample, const flowrun_field* field) {
    return guard([&] {
      Record& snapshot = Record::from(sample);
      if (!snapshot.attributes[&contract::Snapshot::may_lend].flag()) {
        throw Error("only a snapshot with `may_lend` takes a lent field");
      }
      const Tensor lent = Tensor::from(field->tensor);
      snapshot.insert({.name = field->name,
                       .dtype = lent.dtype,
                       .shape = lent.shape,
                       .buffer = Buffer(lent.bytes().data(), [](std::byte*) {})});
      snapshot.borrows = true;
    });
  };
  host.add_field = [](flowrun_sample* sample, flowrun_field* field) {
    return guard([&] {
      const Tensor wanted = Tensor::from(field->tensor);
      const StoredField& stored =
          Record::from(sample).add(field->name, Meaning(field->meaning), wanted.dtype, wanted.shape);
      show(stored, stored.buffer.get(), field);
    });
  };
  host.remove_field = [](flowrun_sample* sample, const char* name) {
    return guard([&] { Record::from(sample).remove(name); });
  };
  host.rename_field = [](flowrun_sample* sample, const char* name, const char* new_name) {
    return guard([&] { Record::from(sample).rename(name, new_name); });
  };
}

void add_image_functions(flowrun_host& host) {
  host.attach_source = [](flowrun_sample* sample, const char* name, const flowrun_pixel_source* source,
                          const char* encoded) {
    return guard([&] { Record::from(sample).attach(name, *source, encoded); });
  };
  host.image_size = [](const flowrun_sample* sample, std::int32_t* width, std::int32_t* height) {
    return guard([&] {
      const Size size = image_size(Record::from(sample));
      *width = size.width;
      *height = size.height;
    });
  };
  host.warp = [](flowrun_sample* sample, const flowrun_warp* request) {
    return guard([&] { warp(Record::from(sample), *request); });
  };
  host.recolor = [](flowrun_sample* sample, const flowrun_color_op* op) {
    return guard([&] { recolor(Record::from(sample), {*op}); });
  };
  host.map_levels = [](flowrun_sample* sample, const std::uint8_t* tables) {
    LevelTable table;
    std::copy_n(tables, table.levels.size(), table.levels.begin());
    return guard([&] { map_levels(Record::from(sample), table); });
  };
  host.cover = [](flowrun_sample* sample, const flowrun_rect* area, const float* rgb) {
    return guard([&] { cover(Record::from(sample), *area, color_at(rgb)); });
  };
  host.paste = [](flowrun_sample* sample, const flowrun_sample* other, const flowrun_paste* request) {
    return guard([&] { paste(Record::from(sample), Record::from(other), *request); });
  };
  host.keep_decoded = [](flowrun_sample* sample, const char* name, void* self,
                         std::int32_t (*grant)(void*, std::size_t), std::int32_t* kept) {
    const auto is_granted = [self, grant](std::size_t bytes) { return grant(self, bytes) != 0; };
    return guard([&] { *kept = keep_decoded(Record::from(sample), name, is_granted) ? 1 : 0; });
  };
  host.normalize = [](flowrun_sample* sample, const float* mean, const float* deviation) {
    return guard([&] { normalize(Record::from(sample), {color_at(mean), color_at(deviation)}); });
  };
  host.default_fill = [](const flowrun_sample* sample, float* rgb) {
    std::ranges::copy(Record::from(sample).default_fill.rgb, rgb);
  };
  host.keep_boxes = [](flowrun_sample* sample, const std::uint8_t* flags, std::size_t count) {
    return guard([&] { keep_boxes(Record::from(sample), {flags, count}); });
  };
  host.render = [](flowrun_sample* sample, const char* name, const flowrun_tensor* target) {
    return guard([&] { render(Record::from(sample), name, Tensor::from(*target)); });
  };
}

void add_device_functions(flowrun_host& host) {
  host.add_images = [](flowrun_sample* batch, const char* name, std::int64_t slots, std::int32_t width,
                       std::int32_t height) {
    return guard([&] { add_images(Record::from(batch), name, slots, {width, height}); });
  };
  host.add_images_as = [](flowrun_sample* batch, const char* name, std::int64_t slots, std::int32_t width,
                          std::int32_t height, flowrun_dtype dtype, std::int32_t channels_last) {
    const BatchFormat format{{dtype.code, dtype.bits}, channels_last != 0};
    return guard([&] { add_images(Record::from(batch), name, slots, {width, height}, format); });
  };
  host.place_image = [](flowrun_sample* batch, const char* name, std::int64_t slot, flowrun_sample* sample) {
    return guard([&] { place_image(Record::from(batch), name, slot, Record::from(sample)); });
  };
  host.open_on_device = [](flowrun_sample* batch, const char* name, flowrun_field* field) {
    return guard([&] {
      const StoredField& stored = Record::from(batch).at(name);
      if (!stored.on_device) return show(stored, Record::from(batch).open(name).buffer.get(), field);
      show(stored, stored.on_device->memory.get(), field);
      field->tensor.device_type = stored.on_device->device_type;
      field->tensor.device_id = stored.on_device->device_id;
    });
  };
  static std::mutex devices;
  host.lock_devices = [] { devices.lock(); };
  host.unlock_devices = [] { devices.unlock(); };
}

}  // namespace

const flowrun_host& host_functions() {
  static const flowrun_host table = [] {
    flowrun_host host{};
    host.size = sizeof(flowrun_host);
    host.abi_version = FLOWRUN_ABI_VERSION;
    host.fail = fail;
    host.last_error = [] { return last_failure.c_str(); };
    add_node_functions(host);
    add_sample_functions(host);
    add_field_functions(host);
    add_image_functions(host);
    add_device_functions(host);
    host.storage = &storage_table();
    return host;
  }();
  return table;
}

// The runtime uses the SDK too, for files and for the other processes.
[[maybe_unused]] const flowrun_host* const own_host = detail::host = &host_functions();

}  // namespace flowrun::runtime
