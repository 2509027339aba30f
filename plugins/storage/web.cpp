#include "plugins/storage/web.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>

#include "formats/files.hpp"
#include "formats/text.hpp"

namespace flowrun::web {

namespace fs = std::filesystem;

namespace {

// From RateLimit: "resolvers";r=0;t=55, where r is the number of requests that remain.
std::optional<double> seconds_to_reset(const std::string& rate_limit) {
  for (const std::string& limit : split(rate_limit, ',')) {
    std::map<std::string, std::optional<double>> numbers;
    for (const std::string& parameter : split(limit, ';')) {
      const std::vector<std::string> sides = split(parameter, '=');
      numbers[std::string(trim(sides.front()))] = parse_number(trim(sides.back()));
    }
    if (numbers["r"] == 0.0) return numbers["t"];
  }
  return std::nullopt;
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string certificates() {
  for (const std::string& file :
       {variable("SSL_CERT_FILE"), variable("REQUESTS_CA_BUNDLE"), variable("CURL_CA_BUNDLE"),
        std::string("/etc/ssl/certs/ca-certificates.crt"), std::string("/etc/pki/tls/certs/ca-bundle.crt")}) {
    if (std::filesystem::is_regular_file(file)) return file;
  }
  return {};
}

fs::path first_set(std::initializer_list<const char*> names, const fs::path& otherwise) {
  for (const char* name : names) {
    const std::string value = variable(name);
    if (!value.empty()) return value.starts_with("~/") ? variable("HOME") + value.substr(1) : value;
  }
  return otherwise;
}

fs::path hub_home() {
  return first_set({"HF_HOME"}, first_set({"XDG_CACHE_HOME"}, fs::path(variable("HOME")) / ".cache") / "huggingface");
}

bool is_on(const char* name) {
  const std::string value = lower(variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string hub_token() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  if (std::string given = variable("HF_TOKEN"); !given.empty()) return given;
  const fs::path file = first_set({"HF_TOKEN_PATH"}, hub_home() / "token");
  return fs::is_regular_file(file) ? std::string(trim(read_file(file))) : "";
}

std::string hub_endpoint() {
  const std::string url = first_set({"HF_ENDPOINT"}, "https://huggingface.co").string();
  return url.substr(0, url.find_last_not_of('/') + 1);
}

std::string take_revision(std::vector<std::string>& parts) {
  const std::size_t at = parts.size() > 1 ? parts[1].find('@') : std::string::npos;
  if (at == std::string::npos) return "main";
  std::string revision = parts[1].substr(at + 1);
  parts[1].erase(at);
  if (revision == "refs" && parts.size() >= 4) {
    revision += "/" + parts[2] + "/" + parts[3];
    parts.erase(parts.begin() + 2, parts.begin() + 4);
  }
  for (std::size_t slash = 0; (slash = lower(revision).find("%2f")) != std::string::npos;) {
    revision.replace(slash, 3, "/");
  }
  return revision;
}

bool is_lasting(CURLcode code) {
  constexpr std::array codes{CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT, CURLE_TOO_MANY_REDIRECTS,
                             CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE};
  return std::ranges::count(codes, code) > 0;
}

bool status_may_pass(long status) { return status == 408 || status == 429 || status >= 500; }

std::optional<double> asked_pause(long status, Headers headers) {
  if (const std::optional<double> reset = seconds_to_reset(headers["ratelimit"]); reset && status == 429) return reset;
  if (const std::optional<double> seconds = parse_number(headers["retry-after"])) return seconds;
  const std::time_t then = curl_getdate(headers["retry-after"].c_str(), nullptr);
  if (then < 0) return std::nullopt;
  // By the server's clock, since ours may differ.
  const std::time_t now = curl_getdate(headers["date"].c_str(), nullptr);
  return std::difftime(then, now < 0 ? std::time(nullptr) : now);
}

}  // namespace flowrun::web
