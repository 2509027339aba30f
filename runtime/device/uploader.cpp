#include "runtime/device/uploader.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "formats/formatted.hpp"

namespace flowrun::runtime {
namespace {

// For a file that the device has declined.
void decode_late(StagedImage& image, BufferPool& pool) {
  try {
    image.decode_window(pool);
  } catch (const Unreadable& fault) {
    throw Refusal(formatted(
        "{}: {}\n  its batch was already on its way to the device; remove the file, or set run.images = \"windows\", "
        "which skips it",
        image.file, fault.what()));
  }
}

StagingBlock::Piece window_piece(const StagedImage& image) { return {image.window.get(), image.window_bytes()}; }
StagingBlock::Piece colors_piece(const StagedImage& image) { return std::as_bytes(std::span(image.plan.colors)); }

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

  // First all that is to be sent, to see whether it fits.
  std::vector<StagingBlock::Piece> pieces;
  std::vector<Image> images;
  for (StoredField& field : slice.fields()) {
    for (std::optional<StagedImage>& image : field.staged) images.push_back({&image.value()});
    if (!field.staged.empty()) continue;
    field.render();
    pieces.emplace_back(field.tensor().bytes());
  }
  decode_on_device(images);
  for (const Image& image : images) {
    if (image.pixels == nullptr && image.staged->needs_decoding()) decode_late(*image.staged, *made_in);
    if (image.staged->window) pieces.push_back(window_piece(*image.staged));
    if (!image.staged->plan.colors.empty()) pieces.push_back(colors_piece(*image.staged));
  }
  std::vector<flowrun_image_job> jobs(images.size());
  const StagingBlock::Piece job_bytes = std::as_bytes(std::span(jobs));
  pieces.push_back(job_bytes);

  // Only the first slices, and one that is far larger than those before it, are moved to another block.
  block_ = made_in->has_room_for(pieces) ? made_in : staging_->take(pieces);
  for (std::size_t i = 0; i < images.size(); ++i) jobs[i] = place(images[i]);
  const auto* next_jobs = reinterpret_cast<const flowrun_image_job*>(block_->place(job_bytes).get());
  for (StoredField& field : slice.fields()) {
    const Tensor tensor = field.tensor();
    attach(field, field.staged.empty() ? block_->place(tensor.bytes())
                                       : in_use_.emplace_back(batches_->acquire(tensor.bytes().size())));
  }
  block_->send(*port_);

  const Device& device = port_->device();
  for (const StoredField& field : slice.fields()) {
    if (field.staged.empty()) continue;
    port_->render(next_jobs, {field.on_device->memory.get(), field.dtype, field.shape, device.type, device.number});
    next_jobs += field.staged.size();
  }
  port_->wait();
  in_use_.clear();
  block_.reset();
  for (StoredField& field : slice.fields()) move_out_of(*made_in, field);
}

// Of each file, the device decodes a region around the window. The regions follow each other in one buffer.
void DeviceUploader::decode_on_device(std::span<Image> images) {
  std::vector<Image*> wanted;
  std::vector<flowrun_jpeg> files;
  std::vector<flowrun_rect> regions;
  for (Image& image : images) {
    StagedImage& staged = *image.staged;
    if (!staged.needs_decoding()) continue;
    const Size size = staged.plan.source_size;
    staged.place = locate_window(staged.plan, 1);
    wanted.push_back(&image);
    files.push_back({staged.source->jpeg().data(), staged.source->jpeg().size(), nullptr, size.width, size.height});
    regions.push_back(staged.place.rect);
  }
  if (files.empty()) return;
  port_->widen(files, regions);
  const auto room_of = [&](std::size_t i) { return std::size_t(files[i].stride) * std::size_t(regions[i].height); };
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < files.size(); ++i) {
    files[i].stride = (3 * regions[i].width + 255) / 256 * 256;  // a decoder in hardware is quicker with aligned rows
    bytes += room_of(i);
  }
  std::uint8_t* room = room_for_decoding(bytes);
  for (std::size_t i = 0; i < files.size(); ++i) files[i].pixels = std::exchange(room, room + room_of(i));
  port_->decode(files, regions);
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (files[i].taken == 0) continue;
    const flowrun_rect& window = wanted[i]->staged->place.rect;
    wanted[i]->stride = files[i].stride;
    wanted[i]->pixels = files[i].pixels + std::ptrdiff_t{window.y - regions[i].y} * files[i].stride +
                        std::ptrdiff_t{3} * (window.x - regions[i].x);
  }
}

// A pool would keep every size that it has outgrown, and these are large.
std::uint8_t* DeviceUploader::room_for_decoding(std::size_t bytes) {
  if (bytes > decoded_capacity_) {
    decoded_capacity_ = 0;
    decoded_.reset();
    decoded_ = port_->allocate(false, bytes + bytes / 4);
    decoded_capacity_ = bytes + bytes / 4;
  }
  return reinterpret_cast<std::uint8_t*>(decoded_.get());
}

flowrun_image_job DeviceUploader::place(const Image& image) {
  const StagedImage& staged = *image.staged;
  const flowrun_color_op* colors = nullptr;
  if (!staged.plan.colors.empty()) {
    colors = reinterpret_cast<const flowrun_color_op*>(block_->place(colors_piece(staged)).get());
  }
  if (!staged.window) return staged.job(image.pixels, image.stride, colors);
  const auto* pixels = reinterpret_cast<const std::uint8_t*>(block_->place(window_piece(staged)).get());
  return staged.job(pixels, 3 * staged.place.rect.width, colors);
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
