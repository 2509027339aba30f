#include <flowrun/object_store.hpp>

#include "formats/formatted.hpp"
#include "plugins/storage/hub_files.hpp"
#include "plugins/storage/web_files.hpp"

namespace flowrun::web {
namespace {

class HttpStorage {
 public:
  static void describe(Schema& schema) {
    schema.summary("Read files from http://, https:// and hf://datasets/. flowrun loads it for such a path.");
  }

  std::optional<Object> status(const std::string& url) const {
    return is_of_hub(url) ? hub_.status(client_, url) : status_on_web(client_, url);
  }

  ObjectPage list(const std::string& url, const std::string& page) const {
    return is_of_hub(url) ? hub_.list(client_, url, page) : ObjectPage();
  }

  void read(const std::string& url, const std::string& version, std::uint64_t offset, std::span<char> target) const {
    is_of_hub(url) ? hub_.read(client_, url, offset, target) : read_on_web(client_, url, version, offset, target);
  }

  static void upload(const std::string& /*file*/, const std::string& url) { remove(url); }
  static void remove(const std::string& url) {
    throw Error(formatted("{} cannot be written\n  name an s3:// folder", url));
  }

 private:
  static bool is_of_hub(const std::string& url) { return url.starts_with("hf:"); }

  HttpClient client_;
  HubFiles hub_;
};

}  // namespace
}  // namespace flowrun::web

FLOWRUN_OBJECT_STORE_STAGE("http_storage", flowrun::web::HttpStorage)
