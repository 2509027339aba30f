#include "plugins/train/weights/hub.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <flowrun/error.hpp>
#include <flowrun/storage.hpp>
#include <optional>
#include <random>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/train/weights/download.hpp"

namespace flowrun::weights {
namespace {

namespace fs = std::filesystem;

// These become parts of paths.
bool is_plain(std::string_view word) {
  return !word.empty() && word[0] != '.' && std::ranges::all_of(word, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  });
}

class Repository {
 public:
  explicit Repository(std::string_view name, RetryPolicy policy = {})
      : title_(hub_prefix + std::string(name)), policy_(std::move(policy)) {
    std::vector<std::string> parts = split(name, '/');
    revision_ = web::take_revision(parts);
    if (parts.size() < 2 || !std::ranges::all_of(split(revision_, '/'), is_plain) ||
        !std::ranges::all_of(parts, is_plain)) {
      throw Refusal(title_ + " names no model\n  write hf:OWNER/NAME, perhaps followed by @REVISION and /FILE");
    }
    id_ = parts[0] + "/" + parts[1];
    folder_ = web::first_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, web::hub_home() / "hub") /
              formatted("models--{}--{}", parts[0], parts[1]);
    if (parts.size() > 2) files_ = {join(std::span(parts).subspan(2), "/")};
  }

  std::optional<fs::path> cached() const {
    const fs::path reference = folder_ / "refs" / revision_;
    const std::string commit = storage::is_file(reference) ? std::string(trim(read_file(reference))) : revision_;
    for (const std::string& file : files_) {
      if (fs::path path = folder_ / "snapshots" / commit / file; storage::is_file(path)) return path;
    }
    return std::nullopt;
  }

  fs::path fetch() const {
    if (std::optional<fs::path> found = fetch_first()) return std::move(*found);
    throw Refusal(
        formatted("{} answers 404 for {}\n  check the name; unless the file is {}, add it, as in "
                  "hf:OWNER/NAME/FILE",
                  web::hub_endpoint(), title_, join(files_, " or ")));
  }

  std::optional<fs::path> beside(const fs::path& fetched, const std::string& file) const {
    if (!is_plain(file)) return std::nullopt;
    const fs::path place = (fetched.parent_path() / file).lexically_relative(folder_ / "snapshots");
    Repository pinned = *this;
    pinned.revision_ = place.begin()->string();
    pinned.files_ = {place.lexically_relative(pinned.revision_).string()};
    pinned.title_ = formatted("{}{}/{}", hub_prefix, id_, pinned.files_[0]);
    if (std::optional<fs::path> found = pinned.cached()) return found;
    const fs::path absence = folder_ / ".no_exist" / place;
    return storage::exists(absence) ? std::nullopt : pinned.fetch_first(absence);
  }

 private:
  // Nothing if the hub has none of the files. The file `absence`, unless empty, then records that.
  std::optional<fs::path> fetch_first(const fs::path& absence = {}) const {
    if (web::is_on("HF_HUB_OFFLINE")) {
      throw Refusal(formatted("{} is not in {}, and HF_HUB_OFFLINE is set\n  unset that, or copy the model there",
                              title_, folder_.parent_path().string()));
    }
    std::fprintf(stderr, "fetching %s into %s\n", title_.c_str(), printable(folder_.string()).c_str());
    // Several processes may fetch at once: each writes a file of its own, and all end with the same.
    const std::string own = formatted("{}-{}.incomplete", ::getpid(), std::random_device()());
    const fs::path partial = folder_ / "blobs" / own;
    Download answer;
    try {
      fs::create_directories(partial.parent_path());
      for (const std::string& file : files_) {
        answer = ask_for(file, partial);
        if (answer.status == 200) return keep(answer, partial, file);
        if (answer.status != 404) break;
      }
      // A 404 without this code may be a proxy's or a mirror's, and pass.
      if (!absence.empty() && answer.header("x-error-code") == "EntryNotFound") {
        fs::create_directories(absence.parent_path());
        const File marker(absence, O_WRONLY | O_CREAT);
      }
    } catch (...) {
      tidy_up(partial);
      explain_failure();
    }
    tidy_up(partial);
    if (answer.status == 404) return std::nullopt;
    const bool is_denied = answer.status == 401 || answer.status == 403;
    throw Refusal(formatted("{} answers {} for {}\n  check the name{}", web::hub_endpoint(), answer.status, title_,
                            is_denied ? "; for a private or gated model, set HF_TOKEN" : ", and HF_ENDPOINT"));
  }

  Download ask_for(const std::string& file, const fs::path& partial) const {
    const std::string url =
        formatted("{}/{}/resolve/{}/{}", web::hub_endpoint(), id_, join(split(revision_, '/'), "%2F"), file);
    Download answer = download(url, web::hub_token(), partial, policy_);
    // Some mirrors say that only where the hub's own client looks.
    if (answer.status == 200 && !answer.headers.contains("x-repo-commit")) {
      answer.headers = download(url, web::hub_token(), {}, {.wait = policy_.wait}).headers;
    }
    return answer;
  }

  // Throws the current exception with a remedy. What may pass is a StorageError, so that nobody goes on without the
  // file.
  [[noreturn]] void explain_failure() const {
    const auto message = [&](std::string_view cause, std::string_view remedy) {
      return formatted("cannot fetch {} from {}: {}\n  {}", title_, web::hub_endpoint(),
                       cause.substr(0, cause.find('\n')), remedy);
    };
    const std::string by_hand = "download the model's files, and name their folder in `weights`";
    try {
      throw;
    } catch (const StorageError& error) {
      const std::string otherwise = policy_.accepts_offline ? "set HF_HUB_OFFLINE=1 to go on without it" : by_hand;
      throw StorageError(message(error.what(), "run the same command again later, or " + otherwise));
    } catch (const fs::filesystem_error& error) {
      const std::string text = message(error.what(), "set HF_HUB_CACHE to a folder that can be written and has room");
      if (error.code() == std::errc::permission_denied || error.code() == std::errc::read_only_file_system) {
        throw Error(text);
      }
      throw StorageError(text);
    } catch (const Error& error) {
      throw Error(message(error.what(), "check HF_ENDPOINT, the proxy and SSL_CERT_FILE, or " + by_hand));
    }
  }

  fs::path keep(const Download& answer, const fs::path& partial, const std::string& file) const {
    const std::string tag = answer.etag();
    const bool is_checksum = tag.size() == answer.sha256.size();
    if (is_checksum && tag != answer.sha256) throw StorageError("the file does not match its checksum");
    const std::string commit = answer.header("x-repo-commit");
    if (!is_plain(commit)) throw Error("the answer names no commit, so it is not the hub's");
    const fs::path blob = folder_ / "blobs" / (is_plain(tag) ? tag : answer.sha256);
    fs::path path = folder_ / "snapshots" / commit / file;
    fs::create_directories(path.parent_path());
    // Without symbolic links, the snapshot holds the file itself, as the standard client's does.
    const fs::path link = link_for(partial);
    std::error_code has_no_links;
    fs::create_symlink(blob.lexically_relative(path.parent_path()), link, has_no_links);
    if (!has_no_links) fs::rename(partial, blob);
    fs::rename(has_no_links ? partial : link, path);
    if (revision_ != commit) {
      const fs::path reference = folder_ / "refs" / revision_;
      replace_file(partial, commit);
      fs::create_directories(reference.parent_path());
      fs::rename(partial, reference);
    }
    return path;
  }

  static fs::path link_for(const fs::path& partial) { return fs::path(partial).replace_extension(".link"); }

  // The folders go only if they are empty.
  void tidy_up(const fs::path& partial) const {
    std::error_code stays;
    for (const fs::path& path : {partial, link_for(partial), partial.parent_path(), folder_}) fs::remove(path, stays);
  }

  std::string title_;
  std::string id_;
  RetryPolicy policy_;
  std::string revision_;
  std::vector<std::string> files_{usual_files.begin(), usual_files.end()};
  fs::path folder_;
};

}  // namespace

fs::path fetch_from_hub(std::string_view name, const RetryPolicy& policy) {
  const Repository repository(name, policy);
  const std::optional<fs::path> cached = repository.cached();
  return cached ? *cached : repository.fetch();
}

bool is_in_hub_cache(std::string_view name) { return Repository(name).cached().has_value(); }

std::optional<fs::path> fetch_beside(std::string_view name, const fs::path& fetched, const std::string& file,
                                     const RetryPolicy& policy) {
  return Repository(name, policy).beside(fetched, file);
}

}  // namespace flowrun::weights
