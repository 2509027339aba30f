// Simulates storage that serves 400 reads a second, however many are under way, when it is preloaded into a program.
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
#include <thread>

extern "C" [[gnu::visibility("default")]] ssize_t pread(int descriptor, void* buffer, size_t bytes, off_t offset) {
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  std::this_thread::sleep_for(std::chrono::microseconds(2500));
  return ::syscall(SYS_pread64, descriptor, buffer, bytes, offset);
}
