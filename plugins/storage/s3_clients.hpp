// The AWS SDK's clients, with the credentials, endpoint and region that its own tools would take.
#pragma once

#include <aws/s3/S3Client.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "plugins/storage/http_client.hpp"

namespace flowrun::web {

template <class Call>
using ResultOf =
    std::remove_cvref_t<decltype(std::declval<std::invoke_result_t<Call, const Aws::S3::S3Client&>>().GetResult())>;

bool may_pass(const Aws::S3::S3Error& error);

// Any thread may call it. The SDK starts with the first call.
class S3Clients {
 public:
  // One try, or two if the bucket turns out to lie in another region. Returns the SDK's outcome.
  template <class Call>
  auto ask(const std::string& bucket, const Call& call) const {
    auto outcome = call(client_for(bucket));
    if (!outcome.IsSuccess() && learn_region(bucket, outcome.GetError())) return call(client_for(bucket));
    return outcome;
  }

  template <class Call>
  ResultOf<Call> result(const std::string& bucket, const Call& call) const {
    auto outcome = ask(bucket, call);
    if (!outcome.IsSuccess()) raise(outcome.GetError());
    return outcome.GetResultWithOwnership();
  }

  // A GET through libcurl alone, which takes less CPU time than the SDK. The SDK gives the address and the
  // credentials. Nothing if the bucket needs more than a plain signature, or for a minute after `leave_to_sdk`.
  std::optional<Answer> get_plainly(const std::string& bucket, const std::string& key, std::uint64_t offset,
                                    std::span<char> target) const;
  void leave_to_sdk(const std::string& bucket) const;

  // Throws StorageError for what may pass, and otherwise Error with a remedy.
  [[noreturn]] void raise(const Aws::S3::S3Error& error) const;

 private:
  struct Route {
    std::string url;  // empty if only the SDK can go there
    std::string region;
    std::chrono::steady_clock::time_point closed_until;
  };

  Aws::S3::S3Client& client_for(const std::string& bucket) const;
  Route route_to(const std::string& bucket) const;
  bool learn_region(const std::string& bucket, const Aws::S3::S3Error& error) const;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<Aws::Auth::AWSCredentialsProvider> credentials_;
  mutable std::optional<HttpClient> plain_client_;
  mutable std::map<std::string, Route> routes_;  // by bucket
  mutable bool is_anonymous_ = false;
  mutable std::string endpoint_;
  mutable std::map<std::string, std::string> regions_;                         // of buckets that lie in another
  mutable std::map<std::string, std::unique_ptr<Aws::S3::S3Client>> clients_;  // by that region, or by ""
};

}  // namespace flowrun::web
