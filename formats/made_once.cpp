#include "formats/made_once.hpp"

#include <fcntl.h>

#include <flowrun/error.hpp>
#include <thread>
#include <vector>

#include "formats/checksum.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"

namespace flowrun {
namespace {

void make_under_lock(const std::filesystem::path& folder, const std::string& stamp,
                     const std::function<void(const std::filesystem::path&)>& make) {
  namespace fs = std::filesystem;
  if (fs::exists(folder)) return;
  const fs::path home = folder.parent_path();
  try {
    storage::with_retries([&] { fs::create_directories(home); });
  } catch (const StorageError& error) {
    throw StorageError(
        formatted("{}\n  set FLOWRUN_CACHE to a folder with room for what is made of the data", error.what()));
  }
  const File lock(home.string() + ".lock", O_WRONLY | O_CREAT);
  while (!lock.try_lock()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  if (fs::exists(folder)) return;
  for (const fs::path& earlier : std::vector<fs::path>(fs::directory_iterator(home), {})) {
    if (!earlier.filename().native().starts_with(stamp)) fs::remove_all(earlier);
  }

  const fs::path partial = home / "partial";
  fs::create_directory(partial);
  try {
    make(partial);
  } catch (...) {
    std::error_code left;  // for the next try
    fs::remove_all(partial, left);
    throw;
  }
  sync_folder(partial);
  fs::rename(partial, folder);
}

}  // namespace

std::filesystem::path made_once(const std::filesystem::path& home, const std::string& stamp, const std::string& recipe,
                                const std::function<void(const std::filesystem::path&)>& make) {
  std::filesystem::path folder = home / formatted("{}-{:016x}", stamp, checksum(recipe));
  storage::with_retries([&] { make_under_lock(folder, stamp, make); });
  return folder;
}

}  // namespace flowrun
