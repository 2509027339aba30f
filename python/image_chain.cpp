// runtime::ImageChain for flowrun/transforms/native.py.
#include "runtime/commands/feed/image_chain.hpp"

#include <pthread.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <shared_mutex>

#include "python/functions.hpp"
#include "runtime/commands/feed/jpeg_frame.hpp"

namespace flowrun::python {
namespace {

using runtime::ImageChain;

// Every call shares it, and a fork takes it alone. So a child inherits no lock of the decoder's in a taken state. No
// call needs the GIL to end, and none can begin while the thread that forks holds the GIL.
std::shared_mutex* fork_gate = nullptr;
bool is_forked = false;

void guard_forks() {
  fork_gate = new std::shared_mutex;
  pthread_atfork([] { fork_gate->lock(); }, [] { fork_gate->unlock(); },
                 [] {
                   new (fork_gate) std::shared_mutex;  // its owner is a thread of the parent
                   is_forked = true;
                 });
}

void for_each_index(std::size_t count, int threads, const std::function<void(std::size_t)>& body) {
  if (!is_forked) {
    return tbb::task_arena(threads).execute([&] { tbb::parallel_for(std::size_t{0}, count, body); });
  }
  // TBB may have had threads in the parent, and would count on them.
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < count; index = next++) body(index);
  };
  std::vector<std::future<void>> others(std::size_t(threads - 1));
  std::ranges::generate(others, [&] { return std::async(std::launch::async, work); });
  work();
  for (std::future<void>& other : others) other.get();
}

// Empty if it cannot be read, or is no JPEG. Python then opens it, and raises its own error.
std::vector<std::uint8_t> jpeg_contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (file.get() != 0xFF) return {};
  std::vector<std::uint8_t> bytes(std::size_t(std::max<std::streamoff>(0, file.seekg(0, std::ios::end).tellg())));
  if (!file.seekg(0).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) return {};
  return bytes;
}

Size size_from(const Value& sides) { return {int(sides.items()[0].integer()), int(sides.items()[1].integer())}; }

Color color_from(const Value& levels) {
  Color color;
  std::ranges::transform(levels.items(), color.rgb.begin(), [](const Value& level) { return float(level.real()); });
  return color;
}

// [address, size, floats, channels last]
runtime::ImageTarget target_from(const Value& given) {
  if (given.is_null()) return {};
  const auto& items = given.items();
  return {object_at<void>(items[0]),
          size_from(items[1]),
          {items[2].flag() ? DType::of<float>() : DType::of<std::uint8_t>(), items[3].flag()}};
}

// `turn` counts the sample's earlier calls.
Random random_from(const Value& key, std::int64_t turn) {
  return Random(std::uint64_t(key.integer())).keyed(std::uint64_t(turn));
}

Value open_chain(const Value& given) {
  static auto* const builtins = new runtime::BuiltinStages;  // never destroyed, as the functions are not
  return address_of(new ImageChain(*builtins, given["steps"], {color_from(given["mean"]), color_from(given["std"])}));
}

Value render_image(const Value& given) {
  runtime::ImageSource source{{object_at<const std::uint8_t>(given["source"]), std::size_t(given["bytes"].integer())}};
  if (!given["size"].is_null()) source.size = size_from(given["size"]);
  const std::optional<Size> size =
      object_at<ImageChain>(given["chain"])
          ->render(source, random_from(given["key"], given["turn"].integer()), target_from(given["target"]));
  return size ? Value::list({size->width, size->height}) : Value();
}

// Returns the places in the batch that it has left to the caller.
Value fill_batch(const Value& given) {
  const ImageChain& chain = *object_at<ImageChain>(given["chain"]);
  const auto& files = given["files"].items();
  const runtime::ImageTarget first = target_from(given["target"]);
  const std::size_t bytes = 3 * first.format.dtype.bytes() * first.size.width * first.size.height;
  std::vector<std::uint8_t> is_done(files.size());
  for_each_index(files.size(), int(given["threads"].integer()), [&](std::size_t index) {
    const std::vector<std::uint8_t> file = jpeg_contents(files[index].text());
    const std::optional<Size> size = runtime::color_jpeg_size(file);
    if (!size || double(size->width) * size->height > given["max_pixels"].real()) return;
    runtime::ImageTarget target = first;
    target.memory = static_cast<std::byte*>(first.memory) + index * bytes;
    is_done[index] = chain.render({file}, random_from(given["keys"].items()[index], 0), target) ? 1 : 0;
  });
  Value left = Value::list();
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (is_done[index] == 0) left.append(index);
  }
  return left;
}

}  // namespace

void add_image_chain_functions(Functions& functions) {
  guard_forks();
  const auto add = [&](const std::string& name, Value (*function)(const Value&)) {
    functions["image_chain." + name] = [function](const Value& given) {
      const std::shared_lock lock(*fork_gate);
      return function(given);
    };
  };
  add("open", open_chain);
  add("render", render_image);
  add("fill", fill_batch);
  functions["image_chain.free"] = [](const Value& given) {
    delete object_at<ImageChain>(given["chain"]);
    return Value();
  };
}

}  // namespace flowrun::python
