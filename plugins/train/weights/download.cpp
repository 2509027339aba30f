#include "plugins/train/weights/download.hpp"

#include <curl/curl.h>
#include <fcntl.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <exception>
#include <flowrun/error.hpp>
#include <memory>
#include <optional>
#include <utility>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::weights {
namespace {

// A firewall that drops packets would otherwise hold a run up for the whole time-out.
constexpr long seconds_to_find_offline = 3;

// What has arrived of a file, over all tries.
class Body {
 public:
  explicit Body(std::filesystem::path target) : target_(std::move(target)) { restart({}); }

  bool is_wanted() const { return !target_.empty(); }
  std::uint64_t size() const { return size_; }

  // Without an ETag, nothing would show that the rest is of the same file.
  bool can_resume() const { return size_ > 0 && !etag_.empty(); }

  bool is_continued_by(const Download& answer) const {
    return can_resume() && answer.etag() == etag_ &&
           answer.header("content-range").starts_with(formatted("bytes {}-", size_));
  }

  void restart(std::string etag) {
    if (is_wanted()) file_.emplace(target_, O_WRONLY | O_CREAT | O_TRUNC);
    if (EVP_DigestInit(digest_.get(), EVP_sha256()) != 1) throw Error("OpenSSL does not start");
    etag_ = std::move(etag);
    size_ = 0;
  }

  void append(std::string_view bytes) {
    if (file_) file_->write(bytes);
    EVP_DigestUpdate(digest_.get(), bytes.data(), bytes.size());
    size_ += bytes.size();
  }

  // Returns the SHA-256.
  std::string finish() {
    if (file_) file_->sync();
    std::array<unsigned char, 32> sum{};
    EVP_DigestFinal(digest_.get(), sum.data(), nullptr);
    std::string text;
    for (const unsigned char byte : sum) text += formatted("{:02x}", byte);
    return text;
  }

 private:
  std::filesystem::path target_;
  std::optional<File> file_;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  std::string etag_;
  std::uint64_t size_ = 0;
};

// One try.
struct Transfer {
  Body& body;
  CURL* session = nullptr;
  Download answer;
  CURLcode code = CURLE_OK;
  std::string problem;  // empty if the answer is final
  bool has_connected = false;
  bool has_all_headers = false;
  bool carries_file = false;  // and not a page about an error
  std::exception_ptr write_failure;

  void end_headers() {
    if (std::exchange(has_all_headers, true)) return;
    curl_easy_getinfo(session, CURLINFO_RESPONSE_CODE, &answer.status);
    carries_file = answer.status == 200 || (answer.status == 206 && body.is_continued_by(answer));
    if (answer.status == 200) body.restart(answer.etag());
    if (!carries_file && (answer.status == 206 || answer.status == 416)) {
      problem = "the rest of the file does not fit its start";
      body.restart({});
    }
  }
};

std::size_t take_body(char* data, std::size_t /*one*/, std::size_t size, void* state) noexcept {
  auto& transfer = *static_cast<Transfer*>(state);
  try {
    transfer.end_headers();
    if (transfer.carries_file) transfer.body.append({data, size});
    return transfer.problem.empty() ? size : 0;
  } catch (...) {
    transfer.write_failure = std::current_exception();
    return 0;
  }
}

std::size_t take_header(char* data, std::size_t /*one*/, std::size_t size, void* state) noexcept {
  const std::string_view line(data, size);
  if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
    static_cast<Transfer*>(state)->answer.headers.emplace(lower(line.substr(0, colon)), trim(line.substr(colon + 1)));
  }
  return size;
}

int take_connection(void* state, char* /*peer*/, char* /*own*/, int /*peer_port*/, int /*own_port*/) noexcept {
  static_cast<Transfer*>(state)->has_connected = true;
  return CURL_PREREQFUNC_OK;
}

std::string status_problem(long status) {
  const char* meaning = status == 429 ? "too many requests" : status == 408 ? "a time-out" : "a failure of the server";
  return formatted("it answers {} ({})", status, meaning);
}

Transfer request(const std::string& url, const std::string& token, Body& body, bool may_be_offline) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> session(curl_easy_init(), curl_easy_cleanup);
  if (!session) throw Error("libcurl does not start");
  Transfer transfer{.body = body, .session = session.get()};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(session.get(), option, value); };
  const auto patience =
      long(std::clamp(parse_number(web::variable("HF_HUB_DOWNLOAD_TIMEOUT")).value_or(30), 1.0, 3600.0));
  std::array<char, CURL_ERROR_SIZE> reason{};
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_NOBODY, long{!body.is_wanted()});
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "flowrun");
  set(CURLOPT_CONNECTTIMEOUT, may_be_offline ? std::min(patience, seconds_to_find_offline) : patience);
  set(CURLOPT_QUICK_EXIT, 1L);  // or the time-out would wait for a name server that does not answer
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, patience);
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_WRITEFUNCTION, take_body);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_HEADERFUNCTION, take_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_PREREQFUNCTION, take_connection);
  set(CURLOPT_PREREQDATA, &transfer);
  if (body.can_resume()) set(CURLOPT_RANGE, formatted("{}-", body.size()).c_str());
  if (const std::string bundle = web::certificates(); !bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
  if (!token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  transfer.code = curl_easy_perform(session.get());
  if (transfer.write_failure) std::rethrow_exception(transfer.write_failure);
  transfer.end_headers();
  if (web::status_may_pass(transfer.answer.status)) transfer.problem = status_problem(transfer.answer.status);
  if (transfer.problem.empty() && transfer.code != CURLE_OK) {
    transfer.problem = reason[0] != 0 ? reason.data() : curl_easy_strerror(transfer.code);
  }
  return transfer;
}

}  // namespace

std::string Download::header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }

std::string Download::etag() const {
  std::string tag = header(headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  tag.erase(0, tag.find('"') + 1);
  std::erase(tag, '"');
  return tag;
}

Download download(const std::string& url, const std::string& token, const std::filesystem::path& target,
                  const RetryPolicy& policy) {
  Body body(target);
  BackOff back_off(url, policy);
  std::uint64_t furthest = 0;
  for (bool may_be_offline = policy.accepts_offline;; may_be_offline = false) {
    Transfer transfer = request(url, token, body, may_be_offline);
    if (transfer.problem.empty()) {
      if (transfer.carries_file) transfer.answer.status = 200;
      transfer.answer.sha256 = body.finish();
      return std::move(transfer.answer);
    }
    if (web::is_lasting(transfer.code) || (may_be_offline && !transfer.has_connected)) throw Error(transfer.problem);
    if (body.size() > furthest) back_off.reset();
    furthest = std::max(furthest, body.size());
    back_off.after(transfer.problem, transfer.answer.status, transfer.answer.headers);
  }
}

}  // namespace flowrun::weights
