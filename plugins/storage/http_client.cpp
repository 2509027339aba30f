#include "plugins/storage/http_client.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <flowrun/error.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::web {
namespace {

using Clock = std::chrono::steady_clock;

struct Exchange {
  const Request& request;
  CURL* session;
  Answer answer;
  bool has_enough = false;  // so the transfer was ended on purpose
};

std::size_t collect_header(char* data, std::size_t /*one*/, std::size_t size, void* state) noexcept {
  const std::string_view line(data, size);
  Headers& headers = static_cast<Exchange*>(state)->answer.headers;
  if (line.starts_with("HTTP/")) headers.clear();
  if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
    headers.emplace(lower(line.substr(0, colon)), trim(line.substr(colon + 1)));
  }
  return size;
}

// A server that knows no ranges sends the whole file, which is not waited for.
std::size_t collect_body(char* data, std::size_t /*one*/, std::size_t size, void* state) noexcept {
  constexpr std::size_t longest_body = 256U << 20U;
  auto& [request, session, answer, has_enough] = *static_cast<Exchange*>(state);
  curl_easy_getinfo(session, CURLINFO_RESPONSE_CODE, &answer.status);
  if (request.target.empty() || (answer.status != 200 && answer.status != 206)) {
    answer.body.append(data, size);
    return answer.body.size() < longest_body ? size : 0;
  }
  const std::size_t count = std::min(size, request.target.size() - answer.filled);
  std::copy_n(data, count, request.target.data() + answer.filled);
  answer.filled += count;
  has_enough = count < size;
  return count;
}

}  // namespace

std::string in_url(std::string_view path, bool is_encoded) {
  const std::string_view kept = is_encoded ? "-._~/%:@+,;=&!$'()*[]" : "-._~/";
  std::string text;
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = (byte < 128 && std::isalnum(byte) != 0) || kept.find(letter) != std::string_view::npos;
    text += is_plain ? std::string(1, letter) : formatted("%{:02X}", byte);
  }
  return text;
}

HttpClient::Session HttpClient::take_session() const {
  const std::scoped_lock lock(mutex_);
  if (const std::chrono::duration<double> left = paused_until_ - Clock::now(); left.count() > 0) {
    throw StorageError(
        formatted("the server has too many requests, and asks for a pause of {:.0f} s", std::ceil(left.count())));
  }
  Session session(idle_.empty() ? curl_easy_init() : idle_.back().release(), curl_easy_cleanup);
  if (!session) throw Error("libcurl does not start");
  if (!idle_.empty()) idle_.pop_back();
  return session;
}

Answer HttpClient::send(const Request& request) const {
  constexpr long patience = 20;  // seconds
  Session session = take_session();
  Exchange exchange{request, session.get()};
  std::array<char, CURL_ERROR_SIZE> reason{};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(session.get(), option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, request.signature ? 0L : 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "flowrun");
  set(CURLOPT_CONNECTTIMEOUT, patience);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, patience);
  set(CURLOPT_BUFFERSIZE, long{256} << 10U);
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_WRITEFUNCTION, collect_body);
  set(CURLOPT_WRITEDATA, &exchange);
  set(CURLOPT_HEADERFUNCTION, collect_header);
  set(CURLOPT_HEADERDATA, &exchange);
  if (!certificates_.empty()) set(CURLOPT_CAINFO, certificates_.c_str());
  if (!request.form.empty()) set(CURLOPT_POSTFIELDS, request.form.c_str());
  if (!request.target.empty()) {
    set(CURLOPT_RANGE, formatted("{}-{}", request.offset, request.offset + request.target.size() - 1).c_str());
  }
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  if (const std::optional<Signature>& signature = request.signature) {
    for (const std::string& line : signature->headers) {
      headers.reset(curl_slist_append(headers.release(), line.c_str()));
    }
    set(CURLOPT_HTTPHEADER, headers.get());
    if (!signature->key.empty()) {
      set(CURLOPT_AWS_SIGV4, formatted("aws:amz:{}:s3", signature->region).c_str());
      set(CURLOPT_USERNAME, signature->key.c_str());
      set(CURLOPT_PASSWORD, signature->secret.c_str());
    }
  } else if (request.token.empty()) {
    set(CURLOPT_NETRC, long{CURL_NETRC_OPTIONAL});
  } else {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  const CURLcode code = curl_easy_perform(session.get());
  Answer answer = std::move(exchange.answer);
  const char* last = nullptr;
  curl_easy_getinfo(session.get(), CURLINFO_RESPONSE_CODE, &answer.status);
  curl_easy_getinfo(session.get(), CURLINFO_EFFECTIVE_URL, &last);
  if (last != nullptr) answer.url = last;
  curl_easy_reset(session.get());

  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(session));
  if (status_may_pass(answer.status)) {
    const std::chrono::duration<double> pause(
        std::clamp(asked_pause(answer.status, answer.headers).value_or(0), 0.0, 3600.0));
    paused_until_ = std::max(paused_until_, Clock::now() + std::chrono::duration_cast<Clock::duration>(pause));
    throw StorageError(formatted("the server answers {}", answer.status));
  }
  if (code == CURLE_OK || exchange.has_enough) return answer;
  const std::string problem = reason[0] != 0 ? reason.data() : curl_easy_strerror(code);
  if (is_lasting(code)) throw Error(problem + "\n  check the URL, the proxy and SSL_CERT_FILE");
  throw StorageError(problem);
}

}  // namespace flowrun::web
