#include "plugins/storage/hub_files.hpp"

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "plugins/storage/web_files.hpp"

namespace flowrun::web {
namespace {

constexpr std::string_view datasets_prefix = "hf://datasets/";

void require_success(const Answer& answer) {
  if (answer.status == 200 || answer.status == 206) return;
  throw Error(
      formatted("the hub answers {}\n  check the name and the revision; for a private or gated data set, set HF_TOKEN",
                answer.status));
}

Value json_of(const Answer& answer) {
  require_success(answer);
  try {
    return from_json(answer.body);
  } catch (const Error&) {
    throw Error("the answer is not the hub's\n  check HF_ENDPOINT");
  }
}

Object object_of(const Value& entry) {
  const std::string& path = entry["path"].text();
  return {.name = path.substr(path.rfind('/') + 1),
          .is_folder = entry["type"] == Value("directory"),
          .size = entry["size"].is_number() ? entry["size"].integer() : 0,
          .version = entry["oid"].text()};
}

// From Link: <URL>; rel="next"
std::string next_page(const Answer& answer) {
  const std::string links = answer.header("link");
  const std::size_t end = links.rfind('>', links.find("rel=\"next\""));
  if (links.find("rel=\"next\"") == std::string::npos || end == std::string::npos) return {};
  const std::size_t query = links.find('?', links.rfind('<', end));
  return query < end ? links.substr(query, end - query) : "";
}

}  // namespace

std::string HubFiles::recall(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  return known_.contains(key) ? known_.at(key) : "";
}

void HubFiles::remember(const std::string& key, const std::string& text) const {
  const std::scoped_lock lock(mutex_);
  known_[key] = text;
}

HubFiles::Place HubFiles::locate(const HttpClient& client, const std::string& url) const {
  std::vector<std::string> parts = split(url.substr(std::min(url.size(), datasets_prefix.size())), '/');
  if (!url.starts_with(datasets_prefix) || parts.size() < 2) {
    throw Error("it names no data set\n  write hf://datasets/OWNER/NAME, perhaps followed by @REVISION and /FOLDER");
  }
  if (is_on("HF_HUB_OFFLINE")) {
    throw Error("HF_HUB_OFFLINE is set\n  unset it, or download the data set and name its folder");
  }
  std::string revision = take_revision(parts);
  if (revision == "~parquet") revision = "refs/convert/parquet";
  Place place{in_url(parts[0] + "/" + parts[1]), "", join(std::span(parts).subspan(2), "/")};
  const std::string request = formatted("{}/api/datasets/{}/revision/{}", endpoint_, place.repository,
                                        join(split(in_url(revision), '/'), "%2F"));
  place.commit = recall(request);
  if (place.commit.empty()) {
    place.commit = in_url(json_of(client.send({request, hub_token()}))["sha"].text());
    remember(request, place.commit);
  }
  return place;
}

std::string HubFiles::api(const Place& place, const char* call) const {
  return formatted("{}/api/datasets/{}/{}/{}", endpoint_, place.repository, call, place.commit);
}

std::optional<Object> HubFiles::status(const HttpClient& client, const std::string& url) const {
  // A reader may look above its root.
  if (url.starts_with(datasets_prefix.substr(0, datasets_prefix.size() - 1)) && std::ranges::count(url, '/') < 4) {
    return std::nullopt;
  }
  const Place place = locate(client, url);
  if (place.path.empty()) return Object{.is_folder = true};
  const Value found = json_of(client.send({api(place, "paths-info"), hub_token(), "paths=" + in_url(place.path)}));
  return found.size() > 0 ? std::optional(object_of(found.items()[0])) : std::nullopt;
}

// Only the query of the link to the next page is taken, so the token goes to no other host.
ObjectPage HubFiles::list(const HttpClient& client, const std::string& url, const std::string& page) const {
  const Place place = locate(client, url);
  const Answer answer =
      client.send({api(place, "tree") + (place.path.empty() ? "" : "/") + in_url(place.path) + page, hub_token()});
  ObjectPage result{.next = next_page(answer)};
  if (answer.status == 404) return result;
  const Value entries = json_of(answer);
  std::ranges::transform(entries.items(), std::back_inserter(result.objects), object_of);
  return result;
}

void HubFiles::read(const HttpClient& client, const std::string& url, std::uint64_t offset,
                    std::span<char> target) const {
  const Place place = locate(client, url);
  const std::string file =
      formatted("{}/datasets/{}/resolve/{}/{}", endpoint_, place.repository, place.commit, in_url(place.path));
  Request request{.url = recall(file), .target = target, .offset = offset};
  Answer answer;
  if (!request.url.empty()) answer = client.send(request);
  if (answer.status != 200 && answer.status != 206) {  // a link expires
    request.url = file;
    request.token = hub_token();
    answer = client.send(request);
    const bool is_link = !answer.url.starts_with(endpoint_ + "/");
    if (is_link && answer.status == 403) throw StorageError("the host of the hub's files refuses the hub's link");
    require_success(answer);
    remember(file, is_link ? answer.url : "");
  }
  require_range(request, answer);
}

}  // namespace flowrun::web
