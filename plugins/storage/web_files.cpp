#include "plugins/storage/web_files.hpp"

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/storage/faults.hpp"

namespace flowrun::web {
namespace {

bool is_gone(long status) { return status == 404 || status == 410; }

[[noreturn]] void throw_status(long status) {
  throw Error(formatted("the server answers {}\n  check the URL{}", status,
                        status == 401 || status == 403 ? "; a login goes into ~/.netrc" : ""));
}

// Of the whole file.
std::optional<double> size_in(const Answer& answer) {
  const std::string range = answer.header("content-range");
  return parse_number(answer.status == 200 ? answer.header("content-length") : range.substr(range.rfind('/') + 1));
}

std::string version_in(const Answer& answer) {
  const std::string tag = answer.header(answer.headers.contains("etag") ? "etag" : "last-modified");
  return tag.empty() ? "" : formatted("{} {:.0f}", tag, size_in(answer).value_or(0));
}

}  // namespace

// It asks for one byte, since a link that is signed for GET refuses HEAD.
std::optional<Object> status_on_web(const HttpClient& client, const std::string& url) {
  char first = 0;
  const Answer answer = client.send({.url = in_url(url, true), .target = {&first, 1}});
  if (is_gone(answer.status)) return std::nullopt;
  if (answer.status == 416) return Object{};
  if (answer.status != 200 && answer.status != 206) throw_status(answer.status);
  const std::optional<double> size = size_in(answer);
  if (!size || *size < 0 || *size > 0x1p53) {
    throw Error(
        "the server does not tell its size\n  name a file and not a page, on a server that takes range requests");
  }
  if (version_in(answer).empty()) {
    throw Error(
        "the server gives it neither an ETag nor a date, so a change would go unnoticed\n  serve it with one that "
        "does, such as nginx, or download it");
  }
  return Object{.size = std::int64_t(*size),
                .version = version_in(answer),
                .changed_at = std::max<std::time_t>(0, curl_getdate(answer.header("last-modified").c_str(), nullptr))};
}

void read_on_web(const HttpClient& client, const std::string& url, const std::string& version, std::uint64_t offset,
                 std::span<char> target) {
  const Request request{.url = in_url(url, true), .target = target, .offset = offset};
  const Answer answer = client.send(request);
  const bool has_bytes = answer.status == 200 || answer.status == 206;
  if (is_gone(answer.status) || answer.status == 416 ||
      (has_bytes && !version.empty() && version_in(answer) != version)) {
    throw_changed();
  }
  require_range(request, answer);
}

void require_range(const Request& request, const Answer& answer) {
  if (answer.status != 200 && answer.status != 206) throw_status(answer.status);
  if (answer.status == 200 ? request.offset > 0
                           : !answer.header("content-range").starts_with(formatted("bytes {}-", request.offset))) {
    throw Error(
        "the server takes no range requests\n  serve the files with one that does, such as nginx, or download them");
  }
  if (answer.filled < request.target.size()) throw StorageError("the answer is cut short");
}

}  // namespace flowrun::web
