#include "runtime/base/storage/pending_calls.hpp"

#include <pthread.h>

#include <algorithm>
#include <flowrun/error.hpp>
#include <list>
#include <mutex>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/progress.hpp"
#include "runtime/base/storage/retry.hpp"

namespace flowrun::runtime {
namespace {

struct CallSlot {
  std::mutex mutex;
  const char* path = nullptr;
  Clock::time_point began;
  Clock::time_point answered;  // or begun
};

struct CallSlots {
  std::mutex mutex;
  std::list<CallSlot> by_thread;
  Clock::time_point told_at;
};

// Never destroyed, since threads may end after the process's clean-up. A forked child finds the lock free.
CallSlots& call_slots() {
  static auto* const slots = [] {
    const auto unlock = [] { call_slots().mutex.unlock(); };
    ::pthread_atfork([] { call_slots().mutex.lock(); }, unlock, unlock);
    return new CallSlots();
  }();
  return *slots;
}

CallSlot& own_call_slot() {
  struct Owner {
    Owner() {
      const std::scoped_lock lock(call_slots().mutex);
      slot = call_slots().by_thread.emplace(call_slots().by_thread.end());
    }
    ~Owner() {
      const std::scoped_lock lock(call_slots().mutex);
      call_slots().by_thread.erase(slot);
    }
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;

    std::list<CallSlot>::iterator slot;
  };
  thread_local const Owner owner;
  return *owner.slot;
}

// By the time since it began, or since its last answer.
std::optional<OldestCall> oldest_by(Clock::time_point CallSlot::* time) {
  std::optional<OldestCall> oldest;
  const std::scoped_lock lock(call_slots().mutex);
  for (CallSlot& slot : call_slots().by_thread) {
    const std::scoped_lock slot_lock(slot.mutex);
    const double seconds = seconds_since(slot.*time);
    if (slot.path != nullptr && (!oldest || seconds > oldest->seconds)) oldest = {printable(slot.path), seconds};
  }
  return oldest;
}

}  // namespace

PendingCall::PendingCall(const char* path) {
  CallSlot& slot = own_call_slot();
  const std::scoped_lock lock(slot.mutex);
  slot.path = path;
  slot.began = slot.answered = Clock::now();
}

PendingCall::~PendingCall() {
  CallSlot& slot = own_call_slot();
  const std::scoped_lock lock(slot.mutex);
  slot.path = nullptr;
}

void PendingCall::answered() {
  CallSlot& slot = own_call_slot();
  const std::scoped_lock lock(slot.mutex);
  slot.answered = Clock::now();
}

std::optional<OldestCall> watch_pending_calls() {
  const std::optional<OldestCall> silent = oldest_by(&CallSlot::answered);
  if (silent && silent->seconds >= std::min(10.0, storage_timeout() / 2)) {
    const std::scoped_lock lock(call_slots().mutex);
    if (call_slots().told_at == Clock::time_point() || seconds_since(call_slots().told_at) >= 60) {
      call_slots().told_at = Clock::now();
      alert(formatted("the storage has not answered for {}, at {}", duration_text(silent->seconds), silent->path));
    }
  }
  return oldest_by(&CallSlot::began);
}

void give_up_on_hung_calls() {
  const std::optional<OldestCall> silent = oldest_by(&CallSlot::answered);
  // A call that is tried again pauses for up to a second.
  if (!silent || silent->seconds < std::max(storage_timeout(), 2.0)) return;
  throw StorageError(
      formatted("cannot read {}: the storage has not answered for {}\n  once it is back, run the same command again; "
                "run.storage_timeout sets how long to wait",
                silent->path, duration_text(silent->seconds)));
}

}  // namespace flowrun::runtime
