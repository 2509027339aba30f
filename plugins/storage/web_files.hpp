// Files on a plain web server, which has no folders to list.
#pragma once

#include <flowrun/object_store.hpp>

#include "plugins/storage/http_client.hpp"

namespace flowrun::web {

std::optional<Object> status_on_web(const HttpClient& client, const std::string& url);
void read_on_web(const HttpClient& client, const std::string& url, const std::string& version, std::uint64_t offset,
                 std::span<char> target);

// Throws unless it has filled the target with the bytes that were asked for.
void require_range(const Request& request, const Answer& answer);

}  // namespace flowrun::web
