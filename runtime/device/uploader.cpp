#include "runtime/device/uploader.hpp"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "formats/formatted.hpp"

namespace flowrun::runtime {
namespace {

// For a file that the device has declined.
void decode_late(StagedLayer& staged, BufferPool& pool) {
  try {
    staged.decode(pool);
  } catch (const Unreadable& fault) {
    const SampleName* sample = damaged_sample({staged.layer.source, staged.layer.source_size});
    throw Refusal(formatted(
        "{}: {}\n  its batch was already on its way to the device; remove the file, or set run.images = \"windows\", "
        "which skips it",
        sample != nullptr ? sample->file : "an image", fault.what()));
  }
}

std::vector<StagedLayer*> undecoded_layers(Record& slice) {
  std::vector<StagedLayer*> layers;
  for (StoredField& field : slice.fields()) {
    for (std::optional<StagedImage>& image : field.staged) {
      for (StagedCanvas& canvas : image.value().canvases) {
        for (StagedLayer& layer : canvas.layers) {
          if (layer.needs_decoding()) layers.push_back(&layer);
        }
      }
    }
  }
  return layers;
}

// So that the next slice can have the block. A field that is too large to copy in passing, as masks may be, keeps it.
void move_out_of(const StagingBlock& block, StoredField& field) {
  constexpr std::size_t most_bytes = std::size_t{1} << 20U;
  field.staged.clear();
  if (field.meaning == Meaning::image) field.buffer.reset();
  if (!block.holds(field.buffer.get())) return;
  const StagingBlock::Piece bytes = field.tensor().bytes();
  if (bytes.size() > most_bytes) return;
  Buffer own = allocate_buffer(bytes.size());
  std::ranges::copy(bytes, own.get());
  field.buffer = std::move(own);
}

}  // namespace

DeviceUploader::DeviceUploader(const Devices& devices, const Device& device)
    : port_(std::make_shared<Port>(devices, device)),
      staging_(std::make_unique<StagingPool>(port_)),
      results_(port_->make_pool(true)),
      batches_(port_->make_pool(false)) {}

void DeviceUploader::upload(Record& slice) {
  std::shared_ptr<StagingBlock> made_in = std::dynamic_pointer_cast<StagingBlock>(std::exchange(slice.pool, results_));
  if (slice.fields().empty()) return;
  if (!made_in) made_in = staging_->take();

  const std::vector<StagedLayer*> files = undecoded_layers(slice);
  const Passes::DecodedWindows decoded = decode_on_device(files);
  for (StagedLayer* layer : files) {
    if (!decoded.contains(layer)) decode_late(*layer, *made_in);
  }

  // First all that is to be sent, to see whether it fits.
  Passes passes;
  std::vector<StagingBlock::Piece> pieces;
  for (StoredField& field : slice.fields()) {
    if (field.staged.empty()) {
      field.render();
      pieces.emplace_back(field.tensor().bytes());
      continue;
    }
    attach(field, in_use_.emplace_back(batches_->acquire(field.tensor().bytes().size())));
    const Tensor images{field.on_device->memory.get(), field.dtype, field.shape};
    for (std::int64_t slot = 0; const std::optional<StagedImage>& image : field.staged) {
      passes.add(image.value(), {field.dtype, field.channels_last}, images.row(slot++).data);
    }
  }
  std::ranges::copy(passes.pieces(), std::back_inserter(pieces));
  std::uint8_t* const scratch = intermediates_.reserve(*port_, passes.scratch_bytes());

  // Only the first slices, and one that is far larger than those before it, are moved to another block.
  block_ = made_in->has_room_for(pieces) ? made_in : staging_->take(pieces);
  const std::vector<flowrun_pass> painted =
      passes.build(scratch, decoded, [&](StagingBlock::Piece piece) { return block_->place(piece).get(); });
  for (StoredField& field : slice.fields()) {
    if (field.staged.empty()) attach(field, block_->place(field.tensor().bytes()));
  }
  block_->send(*port_);
  for (const flowrun_pass& pass : painted) port_->paint(pass);
  port_->wait();
  in_use_.clear();
  block_.reset();
  for (StoredField& field : slice.fields()) move_out_of(*made_in, field);
}

// Of each file, the device decodes a region around the window. The regions follow each other in one buffer.
Passes::DecodedWindows DeviceUploader::decode_on_device(std::span<StagedLayer* const> layers) {
  std::vector<flowrun_jpeg> files;
  std::vector<flowrun_rect> regions;
  for (StagedLayer* staged : layers) {
    const Size size = staged->layer.source_size;
    const std::span<const std::uint8_t> file = staged->layer.source->jpeg();
    staged->place = locate_window(staged->layer, 1);
    files.push_back({file.data(), file.size(), nullptr, size.width, size.height});
    regions.push_back(staged->place.rect);
  }
  if (files.empty()) return {};
  port_->widen(files, regions);
  const auto room_of = [&](std::size_t i) { return std::size_t(files[i].stride) * std::size_t(regions[i].height); };
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < files.size(); ++i) {
    files[i].stride = (3 * regions[i].width + 255) / 256 * 256;  // a decoder in hardware is quicker with aligned rows
    bytes += room_of(i);
  }
  std::uint8_t* room = decoded_.reserve(*port_, bytes);
  for (std::size_t i = 0; i < files.size(); ++i) files[i].pixels = std::exchange(room, room + room_of(i));
  port_->decode(files, regions);
  Passes::DecodedWindows decoded;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (files[i].taken == 0) continue;
    const auto [x, y, width, height] = layers[i]->place.rect;
    decoded[layers[i]] =
        Pixels{files[i].pixels, files[i].stride, {}}.part({x - regions[i].x, y - regions[i].y, width, height});
  }
  return decoded;
}

std::uint8_t* DeviceUploader::Room::reserve(Port& port, std::size_t bytes) {
  if (bytes > capacity) {
    *this = {};
    *this = {port.allocate(false, bytes + bytes / 4), bytes + bytes / 4};
  }
  return reinterpret_cast<std::uint8_t*>(memory.get());
}

void DeviceUploader::attach(StoredField& field, Buffer memory) const {
  const auto fetch = [port = port_, from = memory.get()](std::span<std::byte> to) {
    port->copy(to.data(), from, to.size());
    port->wait();
  };
  const Device& device = port_->device();
  field.on_device = std::make_shared<DeviceCopy>(DeviceCopy{std::move(memory), device.type, device.number, fetch});
}

}  // namespace flowrun::runtime
