#include "plugins/train/weights/back_off.hpp"

#include <algorithm>
#include <cstdio>
#include <flowrun/error.hpp>
#include <optional>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::weights {
namespace {

constexpr int most_retries = 5;
constexpr int longest_own_pause = 8;         // seconds
constexpr double longest_asked_pause = 600;  // seconds; twice the window of the hub's rate limits

}  // namespace

void BackOff::after(const std::string& problem, long status, const Headers& headers) {
  if (retries_ == most_retries) throw StorageError(formatted("{}, after {} retries", problem, most_retries));
  const std::optional<double> asked = web::asked_pause(status, headers);
  if (asked && *asked > longest_asked_pause) {
    throw StorageError(formatted("{}, and asks for a pause of {:.0f} minutes", problem, *asked / 60));
  }
  // One more than was asked, since the server has rounded.
  const int seconds = asked ? int(std::max(0.0, *asked)) + 1 : std::min(longest_own_pause, 1 << retries_);
  ++retries_;
  const std::string line =
      formatted("{}: {}; waiting {} s before retry {} of {}", url_, problem, seconds, retries_, most_retries);
  std::fprintf(stderr, "warning: %s\n", printable(line).c_str());
  policy_.wait(std::chrono::seconds(seconds));
}

}  // namespace flowrun::weights
