// The C++ side of <flowrun/object_store.h>. A store is a struct with `describe`, and these const methods:
//
//   std::optional<Object> status(url);
//   ObjectPage list(url, page);
//   void read(url, version, offset, std::span<char> target);
//   void upload(file, url);
//   void remove(url);
//
// They throw StorageError for what may pass, and Error for what will not.
#pragma once

#include <flowrun/object_store.h>

#include <flowrun/stage.hpp>

namespace flowrun {

struct Object {
  std::string name;  // in its folder, for a listing
  bool is_folder = false;
  std::int64_t size = 0;
  std::string version;          // such as an ETag; empty if nothing shows a change
  std::int64_t changed_at = 0;  // in seconds since 1970

  FLOWRUN_MEMBERS(name, is_folder, size, version, changed_at)
};

struct ObjectPage {
  std::vector<Object> objects;
  std::string next;  // empty after the last

  FLOWRUN_MEMBERS(objects, next)
};

namespace detail {

template <class T>
const void* find_store_ability(const char* id) {
  static constexpr flowrun_object_store store{
      sizeof(flowrun_object_store),
      [](void* self, const char* url, flowrun_receiver object) {
        return guard([&] { to_value(shared_stage_of<T>(self).status(url)).send(object); });
      },
      [](void* self, const char* url, const char* page, flowrun_receiver objects) {
        return guard([&] { to_value(shared_stage_of<T>(self).list(url, page)).send(objects); });
      },
      [](void* self, const char* url, const char* version, std::uint64_t offset, void* data, std::size_t length) {
        return guard([&] { shared_stage_of<T>(self).read(url, version, offset, {static_cast<char*>(data), length}); });
      },
      [](void* self, const char* file, const char* url) {
        return guard([&] { shared_stage_of<T>(self).upload(file, url); });
      },
      [](void* self, const char* url) { return guard([&] { shared_stage_of<T>(self).remove(url); }); }};
  return std::string_view(id) == FLOWRUN_OBJECT_STORE ? &store : nullptr;
}

}  // namespace detail
}  // namespace flowrun

#define FLOWRUN_OBJECT_STORE_STAGE(name, Type) \
  FLOWRUN_DETAIL_ENTRY(name, Type, nullptr, ::flowrun::detail::find_store_ability<Type>)
