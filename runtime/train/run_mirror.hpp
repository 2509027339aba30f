// `run.mirror`: a copy of a run's folder in a bucket, under the folder's name.
//
// Its mirror.json lists the files that belong together, and is written after them. So a copy that was cut off is still
// the one before. Each list has a random token, and the folder's own mirror.json has those that it has written or read.
// A mirror with another token is another run's, or has gone on elsewhere, and is left alone.
#pragma once

#include <filesystem>
#include <flowrun/value.hpp>

namespace flowrun::runtime {

class RunMirror {
 public:
  static constexpr const char* list_name = "mirror.json";

  RunMirror(const std::filesystem::path& mirror, std::filesystem::path folder);

  const std::filesystem::path& url() const { return url_; }

  bool exists() const;  // anything at all

  // Fetches the run, if there is one, and the folder holds none.
  void restore() const;

  // Fetches what the folder has lost since the last copy, so that the next one does not lose it too. What the mirror
  // has lost goes into that next copy.
  void mend() const;

  // Copies what has changed, and removes what has gone. No checkpoint may be written meanwhile.
  void update(bool even_if_unchanged) const;

 private:
  void claim() const;  // refuses a place with the files of others
  // `copied` has the version that each file here had when it was copied.
  bool is_damaged(const std::string& checkpoint, const std::vector<std::string>& parts, const Value& copied) const;
  void fetch_checkpoint(const std::string& checkpoint, const std::vector<std::string>& parts, Value& copied) const;
  Value read_list() const;
  Value read_own_list() const;  // refuses one with another token
  Value read_state() const;
  void write_state(const Value& tokens, const Value& files) const;

  std::filesystem::path folder_;
  std::filesystem::path url_;
};

}  // namespace flowrun::runtime
