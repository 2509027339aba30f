#include "plugins/storage/s3_clients.hpp"

#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/ConfigAndCredentialsCacheManager.h>
#include <aws/crt/io/Bootstrap.h>

#include <flowrun/error.hpp>

#include "formats/formatted.hpp"
#include "plugins/storage/web.hpp"

namespace flowrun::web {
namespace {

// It is never shut down, since a read may outlast the process's clean-up.
void start_sdk() {
  Aws::SDKOptions options;
  // Only some kinds of credentials use these threads, of which there would be one for every two cores.
  options.ioOptions.clientBootstrap_create_fn = [] {
    Aws::Crt::Io::EventLoopGroup loop(1);
    Aws::Crt::Io::DefaultHostResolver resolver(loop, 8, 30);
    return std::make_shared<Aws::Crt::Io::ClientBootstrap>(loop, resolver);
  };
  Aws::InitAPI(options);
}

std::string setting(std::initializer_list<const char*> variables, const char* profile_key) {
  return first_set(variables, Aws::Config::GetCachedConfigValue(Aws::Auth::GetConfigProfileName(), profile_key));
}

std::string trusted_certificates() {
  const std::string own = setting({"AWS_CA_BUNDLE"}, "ca_bundle");
  return own.empty() ? certificates() : own;
}

Aws::S3::S3ClientConfiguration configuration_for(const std::string& endpoint, const std::string& region) {
  constexpr long patience = 20'000;  // milliseconds
  // A bucket's first answer names its region, so a cloud machine's metadata need not be asked for that.
  Aws::S3::S3ClientConfiguration configuration(Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = true});
  if (!region.empty()) configuration.region = region;
  if (configuration.region == "aws-global") configuration.region = "us-east-1";  // or the SDK would follow redirects
  configuration.endpointOverride = endpoint;
  configuration.useVirtualAddressing = endpoint.empty();
  configuration.followRedirects = Aws::Client::FollowRedirectsPolicy::NEVER;
  configuration.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(0);
  configuration.maxConnections = 1024;
  configuration.connectTimeoutMs = patience;
  configuration.requestTimeoutMs = patience;
  configuration.allowSystemProxy = true;
  configuration.disableExpectHeader = true;
  configuration.caFile = trusted_certificates();
  // Many servers other than Amazon's lack the newer checksums.
  configuration.checksumConfig.requestChecksumCalculation = Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
  configuration.checksumConfig.responseChecksumValidation = Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  return configuration;
}

}  // namespace

bool may_pass(const Aws::S3::S3Error& error) {
  return error.ShouldRetry() || error.GetErrorType() == Aws::S3::S3Errors::NETWORK_CONNECTION ||
         status_may_pass(long(error.GetResponseCode())) || error.GetExceptionName() == "ExpiredToken";
}

Aws::S3::S3Client& S3Clients::client_for(const std::string& bucket) const {
  const std::scoped_lock lock(mutex_);
  if (!credentials_) {
    static std::once_flag started;
    std::call_once(started, start_sdk);
    plain_client_.emplace(trusted_certificates());
    endpoint_ = setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url");
    if (endpoint_.find('@') != std::string::npos) {
      throw Error("the endpoint's URL has a login\n  remove it, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    }
    credentials_ = std::make_shared<Aws::Auth::DefaultAWSCredentialsProviderChain>();
    // Otherwise every request would search for them again.
    is_anonymous_ = credentials_->GetAWSCredentials().IsEmpty();
    if (is_anonymous_) credentials_ = std::make_shared<Aws::Auth::AnonymousAWSCredentialsProvider>();
  }
  const std::string& region = regions_[bucket];
  std::unique_ptr<Aws::S3::S3Client>& client = clients_[region];
  if (!client) {
    client = std::make_unique<Aws::S3::S3Client>(credentials_, nullptr, configuration_for(endpoint_, region));
  }
  return *client;
}

S3Clients::Route S3Clients::route_to(const std::string& bucket) const {
  Aws::S3::S3Client& client = client_for(bucket);
  const std::scoped_lock lock(mutex_);
  const auto [route, is_new] = routes_.try_emplace(bucket);
  if (!is_new) return route->second;
  const auto found = client.accessEndpointProvider()->ResolveEndpoint({{"Bucket", bucket}});
  if (found.IsSuccess() && found.GetResult().GetAttributes()) {
    const auto& scheme = found.GetResult().GetAttributes()->authScheme;
    if (scheme.GetName() == Aws::Auth::SIGV4_SIGNER && scheme.GetSigningRegion() && scheme.GetSigningName() &&
        *scheme.GetSigningName() == "s3") {
      route->second = {found.GetResult().GetURL(), *scheme.GetSigningRegion()};
    }
  }
  return route->second;
}

std::optional<Answer> S3Clients::get_plainly(const std::string& bucket, const std::string& key, std::uint64_t offset,
                                             std::span<char> target) const {
  const Route route = route_to(bucket);
  if (route.url.empty() || std::chrono::steady_clock::now() < route.closed_until) return std::nullopt;
  const Aws::Auth::AWSCredentials own = credentials_->GetAWSCredentials();
  Signature signature{route.region, own.GetAWSAccessKeyId(), own.GetAWSSecretKey()};
  if (!own.GetSessionToken().empty()) signature.headers.push_back("x-amz-security-token: " + own.GetSessionToken());
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): client_for has made it
  return plain_client_->send(
      {.url = route.url + "/" + in_url(key), .target = target, .offset = offset, .signature = std::move(signature)});
}

void S3Clients::leave_to_sdk(const std::string& bucket) const {
  const std::scoped_lock lock(mutex_);
  if (const auto route = routes_.find(bucket); route != routes_.end()) {
    route->second.closed_until = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  }
}

bool S3Clients::learn_region(const std::string& bucket, const Aws::S3::S3Error& error) const {
  const auto named = error.GetResponseHeaders().find("x-amz-bucket-region");
  const int status = int(error.GetResponseCode());
  if (named == error.GetResponseHeaders().end() || (status != 301 && status != 307 && status != 400)) return false;
  // It becomes a part of a host's name.
  if (named->second.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) return false;
  const std::scoped_lock lock(mutex_);
  regions_[bucket] = named->second;
  routes_.erase(bucket);
  return true;
}

void S3Clients::raise(const Aws::S3::S3Error& error) const {
  const int status = int(error.GetResponseCode());
  const std::string server = endpoint_.empty() ? "S3" : endpoint_;
  if (error.GetErrorType() == Aws::S3::S3Errors::NETWORK_CONNECTION) {
    throw StorageError(formatted("no whole answer from {}: {}", server, error.GetMessage()));
  }
  if (status < 300) throw Error(formatted("{}\n  check the bucket's name, and AWS_ENDPOINT_URL", error.GetMessage()));
  // The message of an answer may quote the request's secrets.
  const std::string& name = error.GetExceptionName();
  const std::string problem = formatted("{} answers {}{}{}", server, status, name.empty() ? "" : " ", name);
  if (may_pass(error)) throw StorageError(problem);
  const bool is_denied = status == 401 || status == 403;
  throw Error(formatted(
      "{}\n  {}", problem,
      !is_denied      ? "check the bucket's name, AWS_ENDPOINT_URL and AWS_REGION"
      : is_anonymous_ ? "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
                      : "check the credentials, in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, and "
                        "their rights to this bucket"));
}

}  // namespace flowrun::web
