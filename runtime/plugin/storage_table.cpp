#include "runtime/plugin/storage_table.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <flowrun/storage.hpp>
#include <variant>

#include "runtime/base/status.hpp"
#include "runtime/base/storage/retry.hpp"
#include "runtime/plugin/local_storage.hpp"
#include "runtime/plugin/remote/remote_storage.hpp"

struct flowrun_file {
  std::variant<flowrun::runtime::LocalFile, flowrun::runtime::RemoteFile> kind;
};

namespace flowrun::runtime {
namespace {

// Making a std::filesystem::path would cost each sample some allocations.
bool is_url(const char* path) { return *path != '/' && storage::is_remote(path); }

template <class Kind>
flowrun_file* open_as(const char* path) {
  return new flowrun_file{decltype(flowrun_file::kind)(std::in_place_type<Kind>, path)};
}

// The rest is for the files that readers keep open, and for libraries.
std::int32_t files_at_once() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::int32_t(std::clamp<rlim_t>(limit.rlim_cur / 4, 1, 1U << 16U));
}

}  // namespace

const flowrun_storage& storage_table() {
  static constexpr flowrun_storage table{
      sizeof(flowrun_storage),
      [](const char* path, flowrun_path_status* status) {
        return guard([&] { is_url(path) ? find_remote_status(path, *status) : find_local_status(path, *status); });
      },
      [](const char* folder, void* self, flowrun_status (*visit)(void*, const char*, std::int32_t)) {
        return guard([&] {
          if (is_url(folder)) {
            const auto listing = list_remote(folder);
            for (const auto& [name, object] : *listing) check(visit(self, name.c_str(), object.kind));
          } else {
            for (const auto& [name, kind] : list_local(folder)) check(visit(self, name.c_str(), kind));
          }
        });
      },
      [](const char* path, flowrun_file** file, std::uint64_t* length) {
        return guard([&] {
          *file = is_url(path) ? open_as<RemoteFile>(path) : open_as<LocalFile>(path);
          *length = std::visit([](const auto& kind) { return kind.size(); }, (*file)->kind);
        });
      },
      [](flowrun_file* file, std::uint64_t offset, void* data, std::size_t length) {
        return guard([&] {
          std::visit([&](const auto& kind) { kind.read(offset, {static_cast<char*>(data), length}); }, file->kind);
        });
      },
      [](flowrun_file* file) { delete file; },
      [](const char* path, std::int32_t error, const char* message, std::int32_t tries, double seconds) {
        return guard([&] { back_off(message, may_pass(error, path), tries, seconds); });
      },
      files_at_once,
      [](const char* file, const char* url) { return guard([&] { upload_file(file, url); }); },
      [](const char* url) { return guard([&] { remove_remote(url); }); }};
  return table;
}

}  // namespace flowrun::runtime
