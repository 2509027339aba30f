#include <aws/core/utils/HashingUtils.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include <flowrun/object_store.hpp>
#include <sstream>

#include "formats/formatted.hpp"
#include "plugins/storage/faults.hpp"
#include "plugins/storage/s3_clients.hpp"
#include "plugins/storage/web_files.hpp"

namespace flowrun::web {
namespace {

namespace model = Aws::S3::Model;
using Aws::Http::HttpResponseCode;

struct Address {
  explicit Address(const std::string& url) {
    const std::size_t start = std::string_view("s3://").size();
    const std::size_t slash = std::min(url.find('/', start), url.size());
    bucket = url.substr(start, slash - start);
    key = url.substr(std::min(slash + 1, url.size()));
  }

  template <class Request>
  Request request() const {
    return Request().WithBucket(bucket).WithKey(key);
  }

  std::string bucket;
  std::string key;
};

// Some servers quote it in one answer and not in another.
std::string unquoted_tag(std::string tag) {
  std::erase(tag, '"');
  return tag;
}

// The SDK writes an answer's body here, and reads it back if it is an error.
class Download : public std::stringbuf {
 public:
  explicit Download(std::span<char> target) : target_(target) {}

  bool is_data = false;
  std::size_t size = 0;

 protected:
  std::streamsize xsputn(const char* data, std::streamsize count) override {
    if (!is_data) return std::stringbuf::xsputn(data, count);
    if (std::size_t(count) > target_.size() - size) return 0;
    std::copy_n(data, count, target_.data() + size);
    size += std::size_t(count);
    return count;
  }

 private:
  std::span<char> target_;
};

// With a checksum that every S3 server knows.
template <class Request>
Request with_body(Request request, const std::string& bytes) {
  request.SetBody(std::make_shared<std::stringstream>(bytes));
  request.SetContentMD5(Aws::Utils::HashingUtils::Base64Encode(Aws::Utils::HashingUtils::CalculateMD5(bytes)));
  return request;
}

class S3Storage {
 public:
  static void describe(Schema& schema) {
    schema.summary("Read and write objects in s3://, with the AWS SDK. flowrun loads it for such a path.");
  }

  // An answer to HEAD has no body, so only the listing can say what is wrong.
  std::optional<Object> status(const std::string& url) const {
    const Address address(url);
    std::optional<Object> file;
    std::optional<Aws::S3::S3Error> denial;
    if (!address.key.empty()) {
      const auto head = clients_.ask(address.bucket, [&](const Aws::S3::S3Client& client) {
        return client.HeadObject(address.request<model::HeadObjectRequest>());
      });
      if (head.IsSuccess()) {
        const model::HeadObjectResult& found = head.GetResult();
        file = {.size = found.GetContentLength(),
                .version = unquoted_tag(found.GetETag()),
                .changed_at = found.GetLastModified().Seconds()};
        if (file->size > 0) return file;
      } else if (may_pass(head.GetError())) {
        clients_.raise(head.GetError());
      } else if (head.GetError().GetResponseCode() != HttpResponseCode::NOT_FOUND) {
        denial = head.GetError();
      }
    }
    const model::ListObjectsV2Result below = fetch_page(address, "", 1);
    if (address.key.empty() || !below.GetContents().empty() || !below.GetCommonPrefixes().empty()) {
      return Object{.is_folder = true};
    }
    if (denial) clients_.raise(*denial);
    return file;
  }

  ObjectPage list(const std::string& url, const std::string& page) const {
    const Address address(url);
    const model::ListObjectsV2Result found = fetch_page(address, page, 1000);
    const std::size_t start = prefix_of(address).size();
    ObjectPage result{.next = found.GetIsTruncated() ? found.GetNextContinuationToken() : ""};
    if (found.GetIsTruncated() && (result.next.empty() || result.next == page)) {
      throw Error("the server cuts the listing short, and names no next page\n  it must support ListObjectsV2");
    }
    for (const model::CommonPrefix& folder : found.GetCommonPrefixes()) {
      const std::string& prefix = folder.GetPrefix();
      result.objects.push_back({.name = prefix.substr(start, prefix.size() - start - 1), .is_folder = true});
    }
    for (const model::Object& object : found.GetContents()) {
      result.objects.push_back({object.GetKey().substr(start), false, object.GetSize(), unquoted_tag(object.GetETag()),
                                object.GetLastModified().Seconds()});
    }
    return result;
  }

  void read(const std::string& url, const std::string& version, std::uint64_t offset, std::span<char> target) const {
    const Address address(url);
    const std::optional<Answer> answer = clients_.get_plainly(address.bucket, address.key, offset, target);
    if (answer && answer->status == 206 && unquoted_tag(answer->header("etag")) == version) {
      return require_range({.target = target, .offset = offset}, *answer);
    }
    // The SDK says what is wrong, or knows a way, as with a clock that is off.
    read_by_sdk(address, version, offset, target);
    if (answer) clients_.leave_to_sdk(address.bucket);
  }

  void upload(const std::string& path, const std::string& url) const {
    constexpr std::uint64_t most_parts = 10000;
    const Address address(url);
    const storage::InputFile file(path);
    const std::uint64_t part_size = std::max<std::uint64_t>(16U << 20U, file.size() / most_parts + 1);
    if (file.size() > part_size) return upload_in_parts(file, part_size, url);
    const std::string bytes = file.contents();
    persist(url, [&](const Aws::S3::S3Client& client) {
      return client.PutObject(with_body(address.request<model::PutObjectRequest>(), bytes));
    });
  }

  void remove(const std::string& url) const {
    const Address address(url);
    clients_.result(address.bucket, [&](const Aws::S3::S3Client& client) {
      return client.DeleteObject(address.request<model::DeleteObjectRequest>());
    });
  }

 private:
  static std::string prefix_of(const Address& address) { return address.key.empty() ? "" : address.key + "/"; }

  void read_by_sdk(const Address& address, const std::string& version, std::uint64_t offset,
                   std::span<char> target) const {
    Download download(target);
    auto request = address.request<model::GetObjectRequest>();
    request.SetRange(formatted("bytes={}-{}", offset, offset + target.size() - 1));
    if (!version.empty()) request.SetIfMatch('"' + version + '"');
    request.SetResponseStreamFactory([&] { return Aws::New<std::iostream>("flowrun", &download); });
    request.SetHeadersReceivedEventHandler([&](const Aws::Http::HttpRequest*, Aws::Http::HttpResponse* answer) {
      const HttpResponseCode code = answer->GetResponseCode();
      download.is_data = code == HttpResponseCode::PARTIAL_CONTENT || (code == HttpResponseCode::OK && offset == 0);
    });
    const auto outcome =
        clients_.ask(address.bucket, [&](const Aws::S3::S3Client& client) { return client.GetObject(request); });
    if (!outcome.IsSuccess()) {
      const HttpResponseCode code = outcome.GetError().GetResponseCode();
      if (code == HttpResponseCode::PRECONDITION_FAILED || code == HttpResponseCode::NOT_FOUND ||
          code == HttpResponseCode::REQUESTED_RANGE_NOT_SATISFIABLE) {
        throw_changed();
      }
      clients_.raise(outcome.GetError());
    }
    const std::string tag = unquoted_tag(outcome.GetResult().GetETag());
    if (!version.empty() && !tag.empty() && tag != version) throw_changed();
    if (download.size != target.size()) throw StorageError("the answer is cut short");
  }

  model::ListObjectsV2Result fetch_page(const Address& address, const std::string& page, int most) const {
    auto request = model::ListObjectsV2Request()
                       .WithBucket(address.bucket)
                       .WithPrefix(prefix_of(address))
                       .WithDelimiter("/")
                       .WithMaxKeys(most);
    if (!page.empty()) request.SetContinuationToken(page);
    return clients_.result(address.bucket,
                           [&](const Aws::S3::S3Client& client) { return client.ListObjectsV2(request); });
  }

  template <class Call>
  ResultOf<Call> persist(const std::string& url, const Call& call) const {
    const auto start = std::chrono::steady_clock::now();
    for (std::int32_t tries = 1;; ++tries) {
      try {
        return clients_.result(Address(url).bucket, call);
      } catch (const StorageError& error) {
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        const std::string problem = formatted("cannot write {}: {}", url, error.what());
        detail::check(detail::host->storage->back_off(url.c_str(), EIO, problem.c_str(), tries, elapsed.count()));
      } catch (const Error& error) {
        throw Error(formatted("cannot write {}: {}", url, error.what()));
      }
    }
  }

  void upload_in_parts(const storage::InputFile& file, std::uint64_t part_size, const std::string& url) const {
    const Address address(url);
    const std::string id =
        persist(url, [&](const Aws::S3::S3Client& client) {
          return client.CreateMultipartUpload(address.request<model::CreateMultipartUploadRequest>());
        }).GetUploadId();
    try {
      model::CompletedMultipartUpload parts;
      for (std::uint64_t offset = 0; offset < file.size(); offset += part_size) {
        std::string bytes(std::min(part_size, file.size() - offset), '\0');
        file.read(std::as_writable_bytes(std::span(bytes)), offset);
        const int number = int(offset / part_size) + 1;
        const auto part = persist(url, [&](const Aws::S3::S3Client& client) {
          return client.UploadPart(
              with_body(address.request<model::UploadPartRequest>().WithUploadId(id).WithPartNumber(number), bytes));
        });
        parts.AddParts(model::CompletedPart().WithPartNumber(number).WithETag(part.GetETag()));
      }
      bool is_repeated = false;
      persist(url, [&](const Aws::S3::S3Client& client) -> model::CompleteMultipartUploadOutcome {
        auto outcome = client.CompleteMultipartUpload(
            address.request<model::CompleteMultipartUploadRequest>().WithUploadId(id).WithMultipartUpload(parts));
        // The server may have carried out an earlier try, and failed to answer.
        const bool is_unknown =
            !outcome.IsSuccess() && outcome.GetError().GetErrorType() == Aws::S3::S3Errors::NO_SUCH_UPLOAD;
        if (!std::exchange(is_repeated, true) || !is_unknown ||
            status(url).value_or(Object()).size != std::int64_t(file.size())) {
          return outcome;
        }
        return model::CompleteMultipartUploadResult();
      });
    } catch (...) {
      // Its parts would be paid for. If this fails too, the first failure is the one to tell.
      clients_.ask(address.bucket, [&](const Aws::S3::S3Client& client) {
        return client.AbortMultipartUpload(address.request<model::AbortMultipartUploadRequest>().WithUploadId(id));
      });
      throw;
    }
  }

  S3Clients clients_;
};

}  // namespace
}  // namespace flowrun::web

FLOWRUN_OBJECT_STORE_STAGE("s3_storage", flowrun::web::S3Storage)
